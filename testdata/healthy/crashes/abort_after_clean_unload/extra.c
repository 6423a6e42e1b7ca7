#include "case.h"

__attribute__((destructor)) static void extra_fini(void) { puts("unloaded"); }
