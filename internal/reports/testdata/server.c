// Serves for a while, is told to stop by SIGTERM, and then drains in main and closes its store.
#include <signal.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t stopping;

static void rest(long ms) {
    struct timespec left = {0, ms * 1000000};
    while (nanosleep(&left, &left) != 0) {
    }
}

static void on_term(int number) { stopping = number; }

__attribute__((noinline)) void close_store(void) {
    rest(300);
    stopping = 0;
}

int main(void) {
    signal(SIGTERM, on_term);
    rest(300);
    kill(getpid(), SIGTERM);
    while (!stopping) {
        rest(1);
    }
    rest(20);
    close_store();
    return 0;
}
