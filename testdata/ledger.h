// A small library with a global shutdown and with handles, for the cases about shutdown calls.
struct book;
struct cursor;
struct rate { long percent; };

void ledger_init(void);
void ledger_shutdown(void);
long ledger_tax(const long *amount);
struct rate *ledger_rate(int kind);

struct book *book_open(void);
void book_close(struct book *book);
const long *book_page(struct book *book);
struct cursor *book_cursor(struct book *book);
long cursor_next(struct cursor *cursor, long *row);
