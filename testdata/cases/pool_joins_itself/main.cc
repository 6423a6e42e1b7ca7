#include "case.h"
#include <thread>
struct Executor {
    std::thread worker;
    ~Executor() {
#ifdef FIXED
        if (worker.get_id() == std::this_thread::get_id()) { worker.detach(); return; }
#endif
        worker.join();
    }
} executor;
int main() { executor.worker = std::thread([] { SLEEP_MS(50); exit(0); }); pause(); }
