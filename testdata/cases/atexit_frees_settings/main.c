#include "case.h"

struct settings {
    int verbosity;
};
struct settings *settings;

NOINLINE static void free_settings(void) {
    free(settings);
    settings = NULL;
}

NOINLINE static void load_settings(void) {
    settings = calloc(1, sizeof *settings);
    atexit(free_settings);
}

NOINLINE static void write_summary(void) { printf("verbosity %d\n", settings->verbosity); }

int main(void) {
#ifdef FIXED
    load_settings();
    atexit(write_summary);
#else
    atexit(write_summary);
    load_settings();
#endif
    return 0;
}
