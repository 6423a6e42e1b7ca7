#include <stdlib.h>

static const char *name = "x";
static volatile char last;

static void drop_name(void) { name = NULL; }
static void print_name(void) { last = *name; }

int main(void) {
    atexit(print_name);
    atexit(drop_name);
    return 0;
}
