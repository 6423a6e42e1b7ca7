#include "case.h"

#include <sys/mman.h>

enum { RING = 1 << 16 };
static char *ring;
static volatile int stopping;

NOINLINE static void close_ring(void) { munmap(ring, RING); }
NOINLINE static void linger(void) { SLEEP_MS(200); }

NOINLINE static void *sampler(void *arg) {
    for (volatile char *slots = arg; !stopping; SLEEP_MS(10))
        slots[20000]++;
    return NULL;
}

int main(void) {
    ring = mmap(NULL, RING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    atexit(linger);
    atexit(close_ring);
    pthread_t thread;
    pthread_create(&thread, NULL, sampler, ring);
    SLEEP_MS(25);
#ifdef FIXED
    stopping = 1;
    pthread_join(thread, NULL);
#endif
    return 0;
}
