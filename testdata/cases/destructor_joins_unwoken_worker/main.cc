#include "case.h"

#include <condition_variable>
#include <mutex>
#include <thread>

struct Executor {
    std::mutex mutex;
    std::condition_variable wake;
    bool idle = false, stopping = false;
    std::thread worker{[this] { drain_tasks(); }};

    NOINLINE void drain_tasks() {
        std::unique_lock<std::mutex> lock(mutex);
        idle = true;
        wake.wait(lock, [this] { return stopping; });
    }
    bool is_idle() {
        std::lock_guard<std::mutex> lock(mutex);
        return idle;
    }
    NOINLINE ~Executor() {
        mutex.lock();
        stopping = true;
        mutex.unlock();
#ifdef FIXED
        wake.notify_all();
#endif
        worker.join();
    }
};

int main() {
    static Executor executor;
    while (!executor.is_idle())
        SLEEP_MS(5);
}
