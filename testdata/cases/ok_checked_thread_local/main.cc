#include "case.h"

struct ThreadCache {
    volatile bool alive = true;
    NOINLINE ~ThreadCache() { alive = false; }
};
static thread_local ThreadCache cache;
static pthread_key_t block_key;

NOINLINE static void return_block(void *block) {
    puts(cache.alive ? "to the cache" : "to the heap");
    free(block);
}

NOINLINE static void *allocate(void *arg) {
    if (cache.alive)
        pthread_setspecific(block_key, malloc(8));
    return arg;
}

int main() {
    pthread_key_create(&block_key, return_block);
    RUN(allocate);
}
