#include "case.h"
void store_open(void);
int main(void) { store_open(); }
