#include "case.h"

#include <vector>

struct Slow {
    NOINLINE ~Slow() { SLEEP_MS(50); }
};
Slow slow;
std::vector<int> inbox(8);
static sem_t mail;
static volatile long ticks;

NOINLINE static void *parked(void *) {
    for (;;)
        if (sem_wait(&mail) == 0)
            inbox[0]++;
}

NOINLINE static void *unrelated(void *) {
    for (;; ticks = ticks + 1)
        SLEEP_MS(2);
}

int main() {
    sem_init(&mail, 0, 0);
    SPAWN(parked);
    SPAWN(unrelated);
    SLEEP_MS(20);
}
