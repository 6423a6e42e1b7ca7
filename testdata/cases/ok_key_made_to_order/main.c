#include "case.h"

pthread_key_t *slot_new(void);

static pthread_key_t *slot;

static void drop_slot(void) {
    pthread_key_delete(*slot);
    free(slot);
}

int main(void) {
    slot = slot_new();
    pthread_setspecific(*slot, &slot);
    return atexit(drop_slot);
}
