#include "case.h"

#include <condition_variable>
#include <mutex>
#include <thread>

static std::mutex jobs_lock;
static std::condition_variable work_ready;
static bool waiting, stopping;

NOINLINE static void consume_jobs() {
    std::unique_lock<std::mutex> lock(jobs_lock);
    waiting = true;
    while (!stopping)
        work_ready.wait(lock);
}

int main() {
    std::thread consumer(consume_jobs);
    std::unique_lock<std::mutex> lock(jobs_lock);
    while (!waiting) {
        lock.unlock();
        SLEEP_MS(5);
        lock.lock();
    }
#ifdef FIXED
    stopping = true;
    lock.unlock();
    work_ready.notify_all();
    consumer.join();
#else
    consumer.detach();
#endif
}
