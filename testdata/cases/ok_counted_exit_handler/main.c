#include "case.h"

static struct pool {
    int users;
    char *buffer;
} pool;

NOINLINE static void pool_leave(int status, void *arg) {
    struct pool *p = arg;
    if (--p->users == 0) free(p->buffer);
}

NOINLINE static void pool_enter(void) {
    if (pool.users++ == 0) pool.buffer = malloc(64);
    on_exit(pool_leave, &pool);
}

int main(void) {
    pool_enter();
    pool_enter();
    return 0;
}
