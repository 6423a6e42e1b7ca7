#include "case.h"

static pthread_key_t late_key;

NOINLINE static void run_last(void *round) {
    if ((long)round < 4)
        pthread_setspecific(late_key, (char *)round + 1);
    else
        puts("finalised");
}

NOINLINE static void *work(void *arg) {
    pthread_setspecific(late_key, (void *)1);
    return arg;
}

int main(void) {
    pthread_key_create(&late_key, run_last);
    return RUN(work);
}
