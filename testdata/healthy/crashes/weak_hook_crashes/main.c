#include "case.h"

void log_line(const char *text);

static char *volatile last_line;

void log_hook(const char *text) { *last_line = *text; }

int main(void) {
    log_line("started");
    return 0;
}
