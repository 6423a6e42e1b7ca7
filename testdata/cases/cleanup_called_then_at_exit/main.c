#include "case.h"
void lib_init(void), lib_cleanup(void);
int main(void) { lib_init(); lib_cleanup(); }
