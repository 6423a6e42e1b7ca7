#include "case.h"

#include <atomic>
#include <thread>
#include <vector>

struct WorkerPool {
    std::atomic<bool> stopping{false};
    std::vector<std::thread> threads;

    NOINLINE ~WorkerPool() {
        stopping = true;
#ifdef FIXED
        for (auto &thread : threads)
            thread.join();
#endif
    }
};

int main() {
    static WorkerPool pool;
    for (int i = 0; i < 2; i++)
        pool.threads.emplace_back([] {
            while (!pool.stopping)
                SLEEP_MS(20);
        });
    SLEEP_MS(30);
}
