#include "case.h"
static char *page;
__attribute__((destructor)) static void store_close(void) { free(page); }
void store_open(void) {
    page = malloc(128);
#ifndef FIXED
    atexit(store_close);
#endif
}
