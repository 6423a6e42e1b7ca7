// oneTBB leaves its workers running at exit and keeps per-thread state under keys.
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <cstdio>
#include <future>

int main() {
    // Enqueued work gets a worker even on a machine with one core.
    tbb::task_arena arena(2);
    static std::promise<void> ran;
    arena.enqueue([] { ran.set_value(); });
    ran.get_future().wait();

    std::atomic<long> total{0};
    tbb::parallel_for(0, 100000, [&](int i) { total += i; });
    std::printf("%ld\n", total.load());
}
