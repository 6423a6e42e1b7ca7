#include "case.h"

static volatile int stopping, pending = 1;
static char *volatile scratch;

NOINLINE static void stop_all(void) {
    free(scratch);
    scratch = NULL;
    stopping = 1;
    SLEEP_MS(200);
}

NOINLINE static void *reaper(void *arg) {
    if (scratch) scratch[0] = 1;
    while (!stopping) SLEEP_MS(5);
#ifndef FIXED
    assert(pending == 0);
#endif
    return arg;
}

int main(void) {
    scratch = malloc(8);
    atexit(stop_all);
    pthread_detach(SPAWN(reaper));
    SLEEP_MS(30);
    return 0;
}
