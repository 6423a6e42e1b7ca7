/* A library with a key. With -DTIDY it deletes the key when it is unloaded, and otherwise leaves it behind. */
#include <pthread.h>
#include <stdlib.h>

static pthread_key_t key;

static void release_cache(void *cache) { free(cache); }

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&key, release_cache); }

#ifdef TIDY
static void delete_key(void) { pthread_key_delete(key); }

__attribute__((constructor)) static void plan_ahead(void) { atexit(delete_key); }
#endif

void use_cache(void) { pthread_setspecific(key, malloc(16)); }
