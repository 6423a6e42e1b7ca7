#include "case.h"
#include <signal.h>
struct job { void (*run)(void); };
static void nothing(void) {}
static void on_term(int number) { (void)number; }
NOINLINE static void jobs_close(void *jobs) { free(jobs); puts("jobs closed"); }
NOINLINE static void log_close(void *log) { free(log); puts("log closed"); }
NOINLINE static void drain(struct job *volatile job) { job->run(); puts("drained"); }
int main(void) {
    struct job *volatile job = malloc(sizeof *job);
    job->run = nothing;
    signal(SIGTERM, on_term);
    raise(SIGTERM);
#ifndef FIXED
    jobs_close(job);
#endif
    log_close(malloc(100));
    drain(job);
}
