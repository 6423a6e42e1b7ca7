#include "case.h"

#include <signal.h>

#include <vector>

static pthread_t worker;

struct Uplink {
    NOINLINE ~Uplink() { SLEEP_MS(sent ? 0 : 2000); }
    static inline volatile bool sent;
};
Uplink uplink;

// Large enough that freeing it unmaps it.
std::vector<int> weights(1 << 20, 1);

struct Checkpoint {
    NOINLINE ~Checkpoint() {
        pthread_kill(worker, SIGTERM); // An impatient supervisor.
        SLEEP_MS(400);
        printf("saved %d\n", weights[4096]);
        Uplink::sent = true;
    }
};
Checkpoint checkpoint;

NOINLINE static void on_terminate(int) {
#ifndef FIXED
    exit(0);
#endif
}

NOINLINE static void *idle(void *) {
    for (;;)
        pause();
}

int main() {
    signal(SIGTERM, on_terminate);
    worker = SPAWN(idle);
}
