#include "case.h"
#include "ledger.h"
NOINLINE static void print_total(long amount) { printf("%ld\n", ledger_tax(&amount)); }
int main(void) {
    ledger_init();
#ifndef FIXED
    ledger_shutdown();
#endif
    print_total(3);
}
