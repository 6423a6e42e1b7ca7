#include "case.h"

static int open_handles;

void handle_open(void) { open_handles++; }

void handle_close(void) { open_handles--; }

__attribute__((destructor)) static void handles_fini(void) { assert(open_handles == 0); }
