#include "case.h"
#include "ledger.h"
int main(void) {
    ledger_init();
    ledger_shutdown();
    ledger_init();
    return ledger_tax(NULL) != 0;
}
