// A library, built several times. One that is built with -DBUSY has an exit handler.
#include <stdlib.h>

#ifdef BUSY
static void hidden_handler(void) { getenv(""); }

__attribute__((constructor)) static void start(void) { atexit(hidden_handler); }
#endif

int main(void) { return 0; }
