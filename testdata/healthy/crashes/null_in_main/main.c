#include "case.h"

static int *volatile missing;
static pthread_key_t key;

NOINLINE static void farewell(void) { puts("done"); }

NOINLINE static void *warm_up(void *arg) {
    pthread_setspecific(key, malloc(8));
    return arg;
}

int main(void) {
    atexit(farewell);
    pthread_key_create(&key, free);
    RUN(warm_up);
    return *missing;
}
