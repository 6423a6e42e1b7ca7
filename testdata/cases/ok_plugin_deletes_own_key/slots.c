#include "case.h"

static pthread_key_t key;

void open_slots(void) {
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, &key);
}

void close_slots(void) { pthread_key_delete(key); }
