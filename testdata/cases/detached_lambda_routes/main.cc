#include "case.h"

#include <atomic>
#include <thread>
#include <vector>

struct Telemetry {
    NOINLINE ~Telemetry() { SLEEP_MS(400); }
};
Telemetry telemetry;

// Large enough that freeing it unmaps it.
std::vector<int> route_table(1 << 20, 1);
static std::atomic<bool> stopping;
static std::atomic<long> routed;

int main() {
    std::thread router([] {
        while (!stopping) {
            routed += route_table[4096];
            SLEEP_MS(10);
        }
    });
    while (!routed)
        SLEEP_MS(1);
#ifdef FIXED
    stopping = true;
    router.join();
#else
    router.detach();
#endif
}
