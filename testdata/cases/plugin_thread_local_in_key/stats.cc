#include "case.h"

#include <memory>

struct Scratch {
    std::unique_ptr<long> total = std::make_unique<long>(0);
    ~Scratch() { total.reset(); asm volatile("" ::: "memory"); }
};

NOINLINE static Scratch &local() {
    thread_local Scratch scratch;
    return scratch;
}

static pthread_key_t flush_key;

static void flush_thread(void *) {
#ifndef FIXED
    printf("%ld\n", *local().total);
#endif
}

extern "C" void count() {
    static int made = pthread_key_create(&flush_key, flush_thread);
    pthread_setspecific(flush_key, &made);
    ++*local().total;
}
