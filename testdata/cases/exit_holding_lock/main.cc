#include "case.h"

#include <mutex>

static std::mutex registry_lock;

struct Registry {
    NOINLINE ~Registry() {
        std::lock_guard<std::mutex> lock(registry_lock);
        puts("registry saved");
    }
};
Registry registry;

NOINLINE static void register_name() {
    std::unique_lock<std::mutex> lock(registry_lock);
#ifdef FIXED
    lock.unlock();
#endif
    exit(0);
}

int main() { register_name(); }
