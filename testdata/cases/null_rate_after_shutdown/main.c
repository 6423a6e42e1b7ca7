#include "case.h"
#include "ledger.h"
NOINLINE static void print_rate(int kind) { printf("%ld\n", ledger_rate(kind)->percent); }
int main(int argc, char **argv) {
    ledger_init();
#ifndef FIXED
    ledger_shutdown();
#endif
    print_rate(argc);
}
