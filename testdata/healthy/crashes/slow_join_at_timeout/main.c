#include "case.h"

static pthread_t worker;
static volatile int backlog = 3000;

NOINLINE static void *flush_backlog(void *arg) {
    for (int pass = 0; pass < 2; pass++)
        for (; backlog > 0; backlog--) SLEEP_MS(10);
    return arg;
}

NOINLINE static void finish(void) { pthread_join(worker, NULL); }

int main(void) {
    worker = SPAWN(flush_backlog);
    atexit(finish);
    return 0;
}
