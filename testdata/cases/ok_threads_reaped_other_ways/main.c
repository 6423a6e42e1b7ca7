#define _GNU_SOURCE
#include "case.h"

#include <threads.h>

static int c11_work(void *arg) { return 0; }

static void *work(void *arg) { return arg; }

int main(void) {
    for (int i = 0; i < 12; i++) {
        thrd_t joined, detached;
        thrd_create(&joined, c11_work, NULL);
        thrd_create(&detached, c11_work, NULL);
        pthread_t tried = SPAWN(work);
        while (pthread_tryjoin_np(tried, NULL)) SLEEP_MS(1);
        thrd_join(joined, NULL);
        thrd_detach(detached);
    }
    return 0;
}
