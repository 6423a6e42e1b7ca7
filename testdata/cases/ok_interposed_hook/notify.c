#include "case.h"

__attribute__((weak)) void notify_hook(void) { puts("default"); }

void notify_init(void) { atexit(notify_hook); }

__attribute__((destructor)) static void notify_fini(void) {
    notify_hook();
    fflush(stdout);
}
