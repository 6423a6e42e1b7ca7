#include "case.h"

__attribute__((destructor)) static void spool_fini(void) { SLEEP_MS(400); }
