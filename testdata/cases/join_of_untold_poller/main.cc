#include "case.h"

#include <atomic>
#include <chrono>
#include <thread>

struct Ticker {
    std::atomic<bool> stopping{false};
    long ticks = 0;
    std::thread thread{&Ticker::tick_loop, this};

    NOINLINE void tick_loop() {
        while (!stopping) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
            ticks++;
        }
    }

    ~Ticker() {
#ifdef FIXED
        stopping = true;
#endif
        thread.join();
    }
} ticker;

int main() {}
