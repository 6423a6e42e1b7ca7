#include "case.h"

static _Atomic int active_jobs;

NOINLINE static void *run_job(void *arg) {
#ifdef FIXED
    active_jobs--;
#endif
    return arg;
}

NOINLINE static void wait_for_jobs(void) {
    while (active_jobs > 0) {
    }
}

int main(void) {
    atexit(wait_for_jobs);
    active_jobs++;
    pthread_detach(SPAWN(run_job));
    return 0;
}
