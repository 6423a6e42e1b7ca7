#include "case.h"
#include "ledger.h"
NOINLINE static void last_row(struct cursor *cursor) { long row; cursor_next(cursor, &row); printf("%ld\n", row); }
int main(void) {
    struct book *book = book_open();
    struct cursor *cursor = book_cursor(book);
#ifndef FIXED
    book_close(book);
#endif
    last_row(cursor);
}
