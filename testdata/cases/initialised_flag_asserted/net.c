#include "case.h"

static int initialised;

NOINLINE static void net_shutdown(void) { initialised = 0; }

void net_init(void) {
    initialised = 1;
    atexit(net_shutdown);
}

NOINLINE static int net_ready(void) { return initialised; }

void net_send(const char *text) {
    assert(net_ready());
    puts(text);
}
