#include "case.h"

#include <stdexcept>

NOINLINE static void *listen_for_ever(void *) {
    for (;;)
        pause();
}

struct Listener {
    pthread_t thread;
    Listener() { thread = SPAWN(listen_for_ever); }
    NOINLINE ~Listener() {
        pthread_cancel(thread);
        pthread_join(thread, nullptr);
        try {
            throw std::runtime_error("socket already closed");
        } catch (const std::exception &error) {
            puts(error.what());
        }
    }
};
Listener listener;

int main() {}
