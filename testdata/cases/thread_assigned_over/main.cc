#include "case.h"

#include <thread>

NOINLINE static void poll_loop() { SLEEP_MS(50); }

struct Poller {
    int restarts = 0;
    std::thread thread;
    NOINLINE void restart() {
#ifdef FIXED
        if (thread.joinable()) thread.join();
#endif
        thread = std::thread(poll_loop);
    }
};

int main() {
    Poller *poller = new Poller;
    poller->restart();
    poller->restart();
    poller->thread.join();
}
