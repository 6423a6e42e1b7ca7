#include "case.h"

static pthread_key_t cursor_key;

NOINLINE static void free_cursor(void *cursor) {
    free(cursor);
    puts("freed");
}

NOINLINE static void *tokenize(void *arg) {
    char *cursor = calloc(1, 256);
#ifndef FIXED
    cursor += 33;
#endif
    pthread_setspecific(cursor_key, cursor);
    return arg;
}

int main(void) {
    pthread_key_create(&cursor_key, free_cursor);
    return RUN(tokenize);
}
