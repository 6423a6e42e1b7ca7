#include "case.h"
struct { char *log; long verbosity; long *requests; } app;
volatile long total;
static void close_log(void) { app.log = NULL; }
static void write_summary(void) { total = *app.requests; }
int main(void) {
    app.log = malloc(8);
#ifdef FIXED
    app.requests = calloc(1, sizeof *app.requests);
#endif
    atexit(write_summary);
    atexit(close_log);
}
