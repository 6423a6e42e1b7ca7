#include "case.h"
#include "ledger.h"
NOINLINE static void end_session(struct book *book) { book_close(book); puts("session over"); }
NOINLINE static void end_day(struct book *book) { book_close(book); puts("day over"); }
int main(void) {
    struct book *book = book_open();
#ifndef FIXED
    end_session(book);
#endif
    end_day(book);
}
