#include "case.h"
#include "ledger.h"
int main(void) {
    ledger_init();
    ledger_shutdown();
    return *(volatile char *)getenv("NO_SUCH_VARIABLE");
}
