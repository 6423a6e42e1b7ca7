#include "case.h"

#include <stdexcept>
#include <thread>

NOINLINE static void show_progress() {
    SLEEP_MS(300);
    puts("progress");
}

NOINLINE static void fetch() {
    SLEEP_MS(30);
    if (getpid())
        throw std::runtime_error("connection reset");
}

NOINLINE static void download() {
    std::thread progress(show_progress);
#ifdef FIXED
    try {
        fetch();
    } catch (...) {
        progress.join();
        throw;
    }
#else
    fetch();
#endif
    progress.join();
}

int main() {
    try {
        download();
    } catch (const std::exception &error) {
        puts(error.what());
    }
}
