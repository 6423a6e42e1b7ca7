#include "case.h"

#include <sys/wait.h>

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_drained = PTHREAD_COND_INITIALIZER;
static sem_t stop;
static int workers;

NOINLINE static void *pool_worker(void *arg) {
    sem_wait(&stop);
    pthread_mutex_lock(&pool_lock);
    workers--;
    pthread_cond_signal(&pool_drained);
    pthread_mutex_unlock(&pool_lock);
    return arg;
}

NOINLINE static void pool_shutdown(void) {
    pthread_mutex_lock(&pool_lock);
    for (int i = 0; i < workers; i++)
        sem_post(&stop);
    while (workers)
        pthread_cond_wait(&pool_drained, &pool_lock);
    pthread_mutex_unlock(&pool_lock);
}

int main(void) {
    sem_init(&stop, 0, 0);
    for (; workers < 2; workers++)
        pthread_detach(SPAWN(pool_worker));
    atexit(pool_shutdown);
    if (fork() == 0) {
#ifdef FIXED
        _exit(0);
#endif
        exit(0);
    }
    wait(NULL);
    return 0;
}
