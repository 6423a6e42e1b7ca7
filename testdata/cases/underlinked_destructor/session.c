#include "case.h"

void store_put(int slot, int value);

void session_open(void) { store_put(1, 1); }

__attribute__((destructor)) static void session_fini(void) {
    store_put(1, 0);
    puts("session closed");
}
