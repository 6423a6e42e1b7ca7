#include "case.h"
static char *buffers;
void lib_cleanup(void) {
    free(buffers);
#ifdef FIXED
    buffers = NULL;
#endif
}
void lib_init(void) { buffers = malloc(300); atexit(lib_cleanup); }
