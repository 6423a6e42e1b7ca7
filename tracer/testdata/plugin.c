#include <stdlib.h>

static volatile int state;

static void the_plugin_handler(void) { state = 1; }
__attribute__((constructor)) static void the_plugin_init(void) { atexit(the_plugin_handler); }
__attribute__((destructor)) static void the_plugin_fini(void) { state = 2; }
