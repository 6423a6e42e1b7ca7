#include "case.h"

struct Sink {
    NOINLINE virtual ~Sink() { fflush(stdout); }
    virtual void write() = 0;
};

struct ConsoleSink : Sink {
    void write() override { fflush(stdout); }
};

static sem_t closing, written;

struct Farewell {
    NOINLINE ~Farewell() {
#ifndef FIXED
        sem_post(&closing);
        sem_wait(&written);
#endif
    }
};
Farewell farewell;
ConsoleSink console_sink;
Sink *volatile current_sink = &console_sink;

NOINLINE static void *report_loop(void *arg) {
    sem_wait(&closing);
    current_sink->write();
    sem_post(&written);
    return arg;
}

int main() {
    sem_init(&closing, 0, 0);
    sem_init(&written, 0, 0);
    [[maybe_unused]] pthread_t reporter = SPAWN(report_loop);
#ifdef FIXED
    sem_post(&closing);
    pthread_join(reporter, nullptr);
#endif
}
