#include "case.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

static volatile sig_atomic_t stopping;
static int wakeup;

static void on_term(int number) {
    stopping = 1;
#ifdef FIXED
    eventfd_write(wakeup, 1);
#endif
}

static void *take_signal(void *arg) {
    SLEEP_MS(200);
    raise(SIGTERM);
    return arg;
}

NOINLINE static void serve(void) {
    struct epoll_event event = {EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, wakeup, &event);
    while (!stopping) epoll_wait(set, &event, 1, -1);
}

int main(void) {
    wakeup = eventfd(0, 0);
    signal(SIGTERM, on_term);
    pthread_detach(SPAWN(take_signal));
    serve();
    return 0;
}
