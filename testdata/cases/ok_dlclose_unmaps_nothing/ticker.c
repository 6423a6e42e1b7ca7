#include "case.h"

static pthread_key_t tick_key;

NOINLINE static void drop_ticks(void *ticks) { free(ticks); }

NOINLINE static void *tick(void *arg) {
    pthread_setspecific(tick_key, malloc(8));
    for (;;)
        SLEEP_MS(10);
    return arg;
}

void ticker_start(void) {
    pthread_key_create(&tick_key, drop_ticks);
    pthread_detach(SPAWN(tick));
}
