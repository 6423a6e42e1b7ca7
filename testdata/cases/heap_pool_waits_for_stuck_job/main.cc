#include "case.h"

#include <condition_variable>
#include <memory>
#include <thread>

struct Pool {
    std::mutex lock;
    std::condition_variable idle, start;
    bool started = false;
    int busy = 1;

    NOINLINE void run_job() {
        std::unique_lock<std::mutex> hold(lock);
        start.wait(hold, [this] { return started; });
        busy--;
        idle.notify_all();
    }

    ~Pool() {
        std::unique_lock<std::mutex> hold(lock);
#ifdef FIXED
        started = true;
        start.notify_all();
#endif
        idle.wait(hold, [this] { return busy == 0; });
    }
};
static std::unique_ptr<Pool> pool(new Pool);

int main() { std::thread(&Pool::run_job, pool.get()).detach(); }
