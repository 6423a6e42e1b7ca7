#include "case.h"

static unsigned *schedule;

NOINLINE static void cipher_save_seed(void) { SLEEP_MS(400); }

NOINLINE static void cipher_cleanup(void) {
    free(schedule);
    schedule = NULL;
}

void cipher_init(void) {
    schedule = calloc(16, sizeof *schedule);
    atexit(cipher_save_seed);
    atexit(cipher_cleanup);
}

unsigned cipher_next(void) { return ++schedule[3]; }
