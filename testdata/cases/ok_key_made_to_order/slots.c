#include "case.h"

pthread_key_t *slot_new(void) {
    pthread_key_t *key = malloc(sizeof *key);
    if (pthread_key_create(key, NULL)) abort();
    return key;
}
