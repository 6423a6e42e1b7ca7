#include "case.h"

struct Stats {
    long *volatile counters = new long[4]();
    NOINLINE ~Stats() {
        delete[] counters;
        counters = nullptr;
    }
};
static pthread_key_t exit_hook;

NOINLINE static void unregister_worker(void *value) {
    auto *stats = static_cast<Stats *>(value);
    printf("%ld tasks\n", stats->counters[0]);
#ifdef FIXED
    delete stats;
#endif
}

NOINLINE static void *steal_tasks(void *arg) {
#ifdef FIXED
    Stats &worker_stats = *new Stats;
#else
    thread_local Stats worker_stats;
#endif
    pthread_setspecific(exit_hook, &worker_stats);
    worker_stats.counters[0]++;
    return arg;
}

int main() {
    pthread_key_create(&exit_hook, unregister_worker);
    RUN(steal_tasks);
}
