#include "case.h"

#include <sys/wait.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t writing, written;

NOINLINE static void *log_writer(void *arg) {
    pthread_mutex_lock(&log_lock);
    sem_post(&writing);
    sem_wait(&written);
    pthread_mutex_unlock(&log_lock);
    return arg;
}

NOINLINE static void close_log(void) {
    pthread_mutex_lock(&log_lock);
    fflush(stdout);
    pthread_mutex_unlock(&log_lock);
}

int main(void) {
    sem_init(&writing, 0, 0);
    sem_init(&written, 0, 0);
    atexit(close_log);
    pthread_t writer = SPAWN(log_writer);
    sem_wait(&writing);
    if (fork() == 0) {
#ifdef FIXED
        _exit(0);
#endif
        exit(0);
    }
    sem_post(&written);
    pthread_join(writer, NULL);
    wait(NULL);
    return 0;
}
