#include "case.h"

int tls_alloc(pthread_key_t *key) { return pthread_key_create(key, NULL) == 0; }

/* At -O2 this is a tail call, so the deleter seems to be the caller's module. */
int tls_free(pthread_key_t key) { return pthread_key_delete(key); }
