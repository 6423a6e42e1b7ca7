#include "case.h"

static pthread_t main_thread;

NOINLINE static void farewell(void) { puts("done"); }

NOINLINE static void *last(void *arg) {
    pthread_join(main_thread, NULL);
    return arg;
}

int main(void) {
    atexit(farewell);
    main_thread = pthread_self();
    SPAWN(last);
    pthread_exit(NULL);
}
