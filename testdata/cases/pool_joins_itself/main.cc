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
static sem_t stored;
int main() {
    executor.worker = std::thread([] { sem_wait(&stored); exit(0); });
    sem_post(&stored);
    pause();
}
