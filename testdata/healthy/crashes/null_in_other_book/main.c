#include "case.h"
#include "ledger.h"
int main(void) {
    struct book *first = book_open(), *second = book_open();
    book_close(first);
    return cursor_next(book_cursor(second), NULL) != 0;
}
