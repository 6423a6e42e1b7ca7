#include "case.h"

#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static pthread_t uploader;

NOINLINE static void *upload(void *arg) {
    SLEEP_MS(300);
    return arg;
}

NOINLINE static void finish_upload(void) { pthread_join(uploader, NULL); }

NOINLINE static void await_acknowledgement(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 150000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_lock(&lock);
    pthread_cond_timedwait(&acknowledged, &lock, &deadline);
    pthread_mutex_unlock(&lock);
}

int main(void) {
    atexit(await_acknowledgement);
    atexit(finish_upload);
    uploader = SPAWN(upload);
    return 0;
}
