#include "case.h"

#include <thread>

NOINLINE static void prefetch_pages() {
    SLEEP_MS(1);
    puts("prefetched");
}

struct Prefetcher {
    std::thread helper;
    NOINLINE ~Prefetcher() {
#ifdef FIXED
        helper.join();
#endif
    }
};

NOINLINE static void *scan_table(void *arg) {
    thread_local Prefetcher prefetcher;
    prefetcher.helper = std::thread(prefetch_pages);
    SLEEP_MS(100);
    return arg;
}

int main() { RUN(scan_table); }
