#include "case.h"

static int *slots;

__attribute__((constructor)) static void store_init(void) { slots = calloc(16, sizeof *slots); }

__attribute__((destructor)) static void store_fini(void) {
    free(slots);
    slots = NULL;
}

void store_put(int slot, int value) { slots[slot] = value; }
