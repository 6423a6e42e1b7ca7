#include "case.h"

static sem_t saving;

NOINLINE static void save_results(void) {
    sem_post(&saving);
    SLEEP_MS(400);
    puts("saved");
}

NOINLINE static void *fetch_shard(void *arg) { exit(0); }

NOINLINE static void *verify_shard(void *arg) {
    sem_wait(&saving);
#ifndef FIXED
    exit(0);
#endif
    return arg;
}

int main(void) {
    sem_init(&saving, 0, 0);
    atexit(save_results);
    SPAWN(verify_shard);
    return RUN(fetch_shard);
}
