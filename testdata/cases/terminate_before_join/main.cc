#include "case.h"

#include <exception>

static void *work(void *arg) { return arg; }

struct Service {
    pthread_t worker;
    volatile int unflushed = 3;

    NOINLINE ~Service() {
        if (unflushed != 0) std::terminate();
        pthread_join(worker, nullptr);
    }
} service;

int main() {
    service.worker = SPAWN(work);
#ifdef FIXED
    service.unflushed = 0;
#endif
}
