#include "case.h"

int tls_alloc(pthread_key_t *key);
void client_start(void);

int main(void) {
    pthread_key_t keys[6];
    for (int i = 0; i < 6; i++)
        tls_alloc(&keys[i]);
    client_start();
    return 0;
}
