#include "case.h"

void audit_flush(void) { puts("flushed"); }
