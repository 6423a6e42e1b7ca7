#include "case.h"

#include <condition_variable>
#include <thread>

class Pool {
public:
    Pool() {
        for (auto &worker : workers) worker = std::thread([this] { work(); });
    }
    NOINLINE ~Pool() {
        {
            std::lock_guard<std::mutex> held(lock);
            stopping = true;
        }
#ifdef FIXED
        ready.notify_all();
#else
        ready.notify_one();
#endif
        for (auto &worker : workers) worker.join();
    }

private:
    NOINLINE void work() {
        std::unique_lock<std::mutex> held(lock);
        for (;; jobs--) {
            ready.wait(held, [this] { return stopping || jobs > 0; });
            if (jobs == 0) return;
        }
    }

    std::mutex lock;
    std::condition_variable ready;
    bool stopping = false;
    int jobs = 0;
    std::thread workers[3];
};

int main() {
    Pool *pool = new Pool;
    SLEEP_MS(200);
    delete pool;
}
