#include <stdio.h>

static void (*log_message)(const char *);

void client_set_log(void (*callback)(const char *)) { log_message = callback; }

void client_close(void) {
    log_message("closing");
    puts("closed");
}
