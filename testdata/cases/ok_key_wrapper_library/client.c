#include "case.h"

int tls_alloc(pthread_key_t *key);
int tls_free(pthread_key_t key);

static pthread_key_t client_key;

void client_start(void) {
    if (tls_alloc(&client_key))
        pthread_setspecific(client_key, &client_key);
}

__attribute__((destructor)) static void client_fini(void) {
    if (tls_free(client_key))
        abort();
}
