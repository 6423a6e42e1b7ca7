#include "case.h"

void filter_close(void) { puts("closed"); }
