#include "case.h"

#include <signal.h>

static int *volatile settings;

static void on_crash(int signal) { _exit(70); }

NOINLINE static void free_settings(void) {
    free(settings);
    settings = NULL;
}

NOINLINE static void write_summary(void) { printf("%d\n", *settings); }

int main(void) {
    signal(SIGSEGV, on_crash);
    settings = calloc(1, sizeof *settings);
#ifdef FIXED
    atexit(free_settings);
    atexit(write_summary);
#else
    atexit(write_summary);
    atexit(free_settings);
#endif
    return 0;
}
