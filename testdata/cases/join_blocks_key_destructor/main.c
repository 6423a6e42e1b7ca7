#include "case.h"

static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t membership;
static sem_t stop;

NOINLINE static void unlist_thread(void *entry) {
    pthread_mutex_lock(&threads_lock);
    free(entry);
    pthread_mutex_unlock(&threads_lock);
}

NOINLINE static void *mutator(void *arg) {
    pthread_setspecific(membership, malloc(16));
    sem_wait(&stop);
    return arg;
}

NOINLINE static void stop_workers(pthread_t worker) {
    pthread_mutex_lock(&threads_lock);
    sem_post(&stop);
#ifdef FIXED
    pthread_mutex_unlock(&threads_lock);
    pthread_join(worker, NULL);
#else
    pthread_join(worker, NULL);
    pthread_mutex_unlock(&threads_lock);
#endif
}

int main(void) {
    sem_init(&stop, 0, 0);
    pthread_key_create(&membership, unlist_thread);
    stop_workers(SPAWN(mutator));
    return 0;
}
