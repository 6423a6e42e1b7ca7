#include "case.h"

struct {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    pthread_t thread;
    int quit;
} spooler = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void *spool(void *arg) {
    pthread_mutex_lock(&spooler.lock);
    while (!spooler.quit) pthread_cond_wait(&spooler.wanted, &spooler.lock);
    pthread_mutex_unlock(&spooler.lock);
    return arg;
}

static void spooler_stop(void) {
    pthread_mutex_lock(&spooler.lock);
#ifdef FIXED
    spooler.quit = 1;
#endif
    pthread_cond_signal(&spooler.wanted);
    pthread_mutex_unlock(&spooler.lock);
    pthread_join(spooler.thread, NULL);
}

int main(void) {
    spooler.thread = SPAWN(spool);
    SLEEP_MS(200);
    return atexit(spooler_stop);
}
