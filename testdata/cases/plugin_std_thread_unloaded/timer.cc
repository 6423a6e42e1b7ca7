#include "case.h"

#include <thread>

static volatile int ticks;
static volatile bool stopping;

NOINLINE static void timer_loop() {
    for (; !stopping; ticks = ticks + 1) SLEEP_MS(40);
}

extern "C" __attribute__((visibility("default"))) void start() {
    std::thread timer([] { timer_loop(); });
#ifdef FIXED
    stopping = true;
    timer.join();
#else
    timer.detach();
#endif
}
