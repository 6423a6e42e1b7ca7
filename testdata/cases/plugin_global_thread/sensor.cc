#include "case.h"

#include <atomic>
#include <thread>

static std::atomic<bool> stopping;
static std::thread poll_thread;

NOINLINE static void poll_sensor() {
    while (!stopping)
        SLEEP_MS(20);
}

extern "C" void sensor_start() { poll_thread = std::thread(poll_sensor); }

extern "C" void sensor_stop() {
    stopping = true;
    poll_thread.join();
}
