#include "case.h"
#include "ledger.h"
int main(void) {
    book_close(book_open());
    return cursor_next(book_cursor(book_open()), NULL) != 0;
}
