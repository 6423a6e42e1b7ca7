#include "case.h"

void db_connect(void);

struct job {
    int *pending;
};

NOINLINE void thread_cleanup(struct job *job) { --*job->pending; }

NOINLINE static void *run_query(void *arg) {
    int pending = 1;
    db_connect();
    thread_cleanup(&(struct job){&pending});
    return arg;
}

int main(void) { return RUN(run_query); }
