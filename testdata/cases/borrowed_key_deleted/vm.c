#include "case.h"

static pthread_key_t frame_key;

__attribute__((constructor)) static void vm_init(void) {
    if (pthread_key_create(&frame_key, free))
        abort();
}

pthread_key_t vm_key(void) { return frame_key; }

void vm_enter(void) { pthread_setspecific(frame_key, calloc(1, sizeof(int))); }

int vm_step(void) { return ++*(int *)pthread_getspecific(frame_key); }
