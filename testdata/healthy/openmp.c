/* Teams that are idle at exit, one of them started by a thread that has ended. */
#include <pthread.h>
#include <stdio.h>

static void *sum(void *arg) {
    long total = 0;
#pragma omp parallel for reduction(+ : total) num_threads(3)
    for (long i = 0; i < 100000; i++)
        total += i;
    printf("%ld\n", total);
    return arg;
}

int main(void) {
    sum(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, sum, NULL);
    return pthread_join(thread, NULL);
}
