#include "case.h"
#include "ledger.h"
static long amount;
static long *volatile last;
static void last_tax(void) { printf("%ld\n", ledger_tax(last)); }
static void unrelated(void) { puts("bye"); }
int main(void) {
    ledger_init();
#ifdef FIXED
    last = &amount;
#endif
    atexit(last_tax);
    atexit(unrelated);
    return amount;
}
