#include "case.h"

#include <thread>

static volatile int ticks;

NOINLINE static void timer_loop() {
    for (; ticks < 3; ticks = ticks + 1) SLEEP_MS(40);
}

extern "C" __attribute__((visibility("default"))) void start() {
    std::thread timer([] { timer_loop(); });
#ifdef FIXED
    timer.join();
#else
    timer.detach();
#endif
}
