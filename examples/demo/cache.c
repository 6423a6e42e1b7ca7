/* A plugin with a cache for each thread. It forgets to delete its key when it is unloaded. */
#include <pthread.h>
#include <stdlib.h>

static pthread_key_t cache_key;

static void cache_release(void *cache) { free(cache); }

__attribute__((constructor)) static void cache_init(void) {
    if (pthread_key_create(&cache_key, cache_release) != 0)
        abort();
}

void cache_lookup(void) {
    if (!pthread_getspecific(cache_key))
        pthread_setspecific(cache_key, calloc(1, 4096));
}
