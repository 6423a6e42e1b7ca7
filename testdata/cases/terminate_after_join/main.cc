#include "case.h"

#include <exception>
#include <thread>

struct Service {
    std::thread worker;
    std::thread::id worker_id;
    volatile int unflushed = 0;

    void start() {
        worker = std::thread([this] { unflushed = 3; });
        worker_id = worker.get_id();
    }
    NOINLINE ~Service() {
        if (worker.joinable()) worker.join();
#ifdef FIXED
        unflushed = 0;
#endif
        if (unflushed != 0) std::terminate();
    }
} service;

int main() { service.start(); }
