#include <functional>

#include "case.h"

class Thread {
    pthread_t handle{};

    static void *enter(void *self) {
        SLEEP_MS(200);
        static_cast<Thread *>(self)->work();
        return nullptr;
    }

public:
    NOINLINE virtual ~Thread() { join(); }
    virtual void work() = 0;
    void start() { pthread_create(&handle, nullptr, enter, this); }
    void join() {
        if (handle) pthread_join(handle, nullptr);
        handle = {};
    }
};

struct Worker : Thread {
    std::function<void()> task = [] { puts("working"); };
#ifdef FIXED
    ~Worker() override { join(); }
#endif
    void work() override { task(); }
};

struct Idler : Thread {
    void work() override {}
};

NOINLINE static void run_test() {
    Worker worker;
    worker.start();
}

int main(int argc, char **) {
    if (argc > 1) Idler().start();
    run_test();
}
