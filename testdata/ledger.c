#include "ledger.h"
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGES = 1 << 20 };
struct backend { long (*read)(struct book *); };
struct book { const struct backend *backend; long id, rows; long *pages; };
struct cursor { long position, step; struct book *book; };

static struct rate *rates;
// As in many libraries, the cleanups are a list, which no reading of ledger_shutdown can follow.
static void (*volatile cleanup)(void);

static void drop_rates(void) { free(rates); rates = NULL; }
void ledger_init(void) { rates = calloc(2, sizeof *rates); cleanup = drop_rates; }
void ledger_shutdown(void) { cleanup(); cleanup = NULL; }
long ledger_tax(const long *amount) { return *amount * rates->percent; }
struct rate *ledger_rate(int kind) { return cleanup ? rates + kind : NULL; }

static long read_row(struct book *book) { return book->rows; }
static const struct backend mapped = {read_row};

struct book *book_open(void) {
    struct book *book = calloc(1, sizeof *book);
    book->backend = &mapped;
    book->pages = mmap(NULL, PAGES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return book;
}
void book_close(struct book *book) { munmap(book->pages, PAGES); free(book); }
const long *book_page(struct book *book) { return book->pages + 5000; }

struct cursor *book_cursor(struct book *book) {
    struct cursor *cursor = calloc(1, sizeof *cursor);
    cursor->book = book;
    return cursor;
}
long cursor_next(struct cursor *cursor, long *row) { return *row = cursor->book->backend->read(cursor->book) + cursor->position++; }
