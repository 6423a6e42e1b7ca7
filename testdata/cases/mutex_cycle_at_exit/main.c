#include "case.h"

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER, file_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t compacting, closing;

NOINLINE static void *compactor(void *arg) {
    pthread_mutex_lock(&file_lock);
    sem_post(&compacting);
    sem_wait(&closing);
    pthread_mutex_lock(&index_lock);
    pthread_mutex_unlock(&index_lock);
    pthread_mutex_unlock(&file_lock);
    return arg;
}

NOINLINE static void close_store(void) {
#ifdef FIXED
    sem_post(&closing);
    pthread_mutex_lock(&file_lock);
    pthread_mutex_lock(&index_lock);
#else
    pthread_mutex_lock(&index_lock);
    sem_post(&closing);
    pthread_mutex_lock(&file_lock);
#endif
    pthread_mutex_unlock(&file_lock);
    pthread_mutex_unlock(&index_lock);
}

int main(void) {
    sem_init(&compacting, 0, 0);
    sem_init(&closing, 0, 0);
    atexit(close_store);
    pthread_detach(SPAWN(compactor));
    sem_wait(&compacting);
    return 0;
}
