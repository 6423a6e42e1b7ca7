#include "case.h"

#include <thread>

NOINLINE static void read_events(int fd) {
    for (char c; read(fd, &c, 1) > 0;) putchar(c);
}

struct Watcher {
    int fds[2];
    std::thread reader;
    Watcher() {
        if (pipe(fds) == 0) reader = std::thread([this] { read_events(fds[0]); });
    }
    ~Watcher() {
#ifdef FIXED
        close(fds[1]);
#endif
        reader.join();
    }
} watcher;

int main() {
    std::thread([] { for (;;) SLEEP_MS(20); }).detach();
}
