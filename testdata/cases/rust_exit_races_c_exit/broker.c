#include "case.h"

static int *volatile outbox;
static sem_t disconnected;
static _Atomic int drained;

NOINLINE static void broker_linger(void) { SLEEP_MS(drained ? 0 : 2000); }

NOINLINE static void broker_free(void) {
    free(outbox);
    outbox = NULL;
}

NOINLINE static void broker_drain(void) {
    sem_post(&disconnected);
    SLEEP_MS(400);
    drained = outbox[0] + 1;
}

NOINLINE static void *broker_watch(void *arg) {
    sem_wait(&disconnected);
#ifndef FIXED
    exit(1);
#endif
    return arg;
}

void broker_connect(void) {
    outbox = calloc(8, sizeof *outbox);
    sem_init(&disconnected, 0, 0);
    atexit(broker_linger);
    atexit(broker_free);
    atexit(broker_drain);
    pthread_detach(SPAWN(broker_watch));
}
