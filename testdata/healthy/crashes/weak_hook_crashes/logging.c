#include "case.h"

__attribute__((weak)) void log_hook(const char *text) { puts(text); }

void log_line(const char *text) {
    log_hook(text);
    fflush(stdout);
}
