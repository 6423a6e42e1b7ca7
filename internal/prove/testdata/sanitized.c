// One bug for each argument, for a sanitizer to find.
#define _GNU_SOURCE
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static int *counter;
static volatile int total = INT_MAX;
static sem_t walking;

FUNCTION static void counter_open(void) { counter = calloc(1, sizeof *counter); }
FUNCTION static void counter_close(void) { free(counter); total = 0; }
FUNCTION static void counter_swap(void) { free(counter); total = 1; }
FUNCTION static void counter_print(void) { total = *counter; }
FUNCTION static void overflow(void) { total = total + 1; }

static int inspect(struct dl_phdr_info *info, size_t size, void *data) {
    sem_post(&walking);
    return pause();
}

static void *walk_libraries(void *unused) {
    dl_iterate_phdr(inspect, NULL);
    return NULL;
}

int main(int argc, char **argv) {
    counter_open();
    if (!strcmp(argv[1], "order")) {
        atexit(counter_print);
        atexit(counter_close);
    } else if (!strcmp(argv[1], "ordinary")) {
        counter_swap();
        counter_print();
    } else if (!strcmp(argv[1], "overflow")) {
        atexit(overflow);
    } else if (!strcmp(argv[1], "hang")) {
        pthread_t thread;
        sem_init(&walking, 0, 0);
        pthread_create(&thread, NULL, walk_libraries, NULL);
        sem_wait(&walking);
    }
    return 0;
}
