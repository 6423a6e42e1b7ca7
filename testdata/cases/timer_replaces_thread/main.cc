#include "case.h"

#include <sys/resource.h>

#include <thread>

struct Timer {
    std::thread *thread = nullptr;
    sem_t fired;

    NOINLINE void restart() {
        thread = new std::thread([this] { sem_post(&fired); });
        sem_wait(&fired);
#ifdef FIXED
        thread->join();
        delete thread;
#endif
    }
};

int main() {
    // Room for a few dozen stacks, so that the leak shows quickly.
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 64 << 20);
    pthread_setattr_default_np(&attr);
    rlimit limit{3UL << 30, 3UL << 30};
    setrlimit(RLIMIT_AS, &limit);

    Timer timer;
    sem_init(&timer.fired, 0, 0);
    for (int i = 0; i < 80; i++)
        timer.restart();
}
