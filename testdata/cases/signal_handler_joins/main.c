#include "case.h"

#include <signal.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t flusher;
static sem_t stop;

static void *flush_table(void *arg) {
    sem_wait(&stop);
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    return arg;
}

static void on_term(int number) {
    sem_post(&stop);
#ifndef FIXED
    pthread_join(flusher, NULL);
    _exit(0);
#endif
}

NOINLINE static void update_table(void) {
    pthread_mutex_lock(&table_lock);
    raise(SIGTERM);
    pthread_mutex_unlock(&table_lock);
}

int main(void) {
    sem_init(&stop, 0, 0);
    signal(SIGTERM, on_term);
    flusher = SPAWN(flush_table);
    update_table();
    return pthread_join(flusher, NULL);
}
