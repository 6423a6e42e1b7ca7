#include "case.h"
#include "ledger.h"
int main(void) {
    long amount = 1, row;
    for (int i = 0; i < 2; i++) {
        ledger_init();
        struct book *book = book_open();
        cursor_next(book_cursor(book), &row);
        ledger_tax(&amount);
        book_close(book);
        ledger_shutdown();
    }
}
