#include "case.h"

static int events[2];
static pthread_t watcher;
static sem_t started;

NOINLINE static void *watch_loop(void *arg) {
    char event;
    sem_post(&started);
    while (read(events[0], &event, 1) == 1)
        putchar(event);
    return arg;
}

void watch_start(void) {
    if (pipe(events))
        _exit(2);
    sem_init(&started, 0, 0);
    watcher = SPAWN(watch_loop);
    sem_wait(&started);
}

void watch_stop(void) {
#ifdef FIXED
    close(events[1]);
    pthread_join(watcher, NULL);
#endif
}
