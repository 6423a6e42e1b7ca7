#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

static int compare(void *calls, int left_size, const void *left, int right_size, const void *right) {
    ++*(long *)calls;
    return left_size != right_size ? left_size - right_size : memcmp(left, right, left_size);
}

static void release(void *calls) { free(calls); }

int extension_attach(sqlite3 *db) {
    return sqlite3_create_collation_v2(db, "natsort", SQLITE_UTF8, calloc(1, sizeof(long)), compare, release);
}
