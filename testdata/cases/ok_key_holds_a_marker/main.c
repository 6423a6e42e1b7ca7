#include "case.h"

static pthread_key_t by_number, by_address, exit_hook;
static char ending;
static int threads_seen;

/* Later destructors can tell from these markers that they must not make the value again. */
static void drop_by_number(void *value) {
    if (value != (void *)1) free(value);
    pthread_setspecific(by_number, (void *)1);
}

static void drop_by_address(void *value) {
    if (value != &ending) free(value);
    pthread_setspecific(by_address, &ending);
}

NOINLINE static void count_thread(void) { threads_seen += pthread_getspecific(exit_hook) == NULL; }

static void thread_ends(void *unused) { count_thread(); }

static void *work(void *arg) {
    pthread_setspecific(by_number, malloc(8));
    pthread_setspecific(by_address, malloc(8));
    pthread_setspecific(exit_hook, (void *)1);
    return arg;
}

int main(void) {
    pthread_key_create(&by_number, drop_by_number);
    pthread_key_create(&by_address, drop_by_address);
    pthread_key_create(&exit_hook, thread_ends);
    RUN(work);
    return threads_seen != 1;
}
