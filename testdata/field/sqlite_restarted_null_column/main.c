#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    sqlite3 *db;
    sqlite3_stmt *row;
    sqlite3_open(":memory:", &db);
    sqlite3_close(db);
    sqlite3_shutdown();
    sqlite3_config(SQLITE_CONFIG_SERIALIZED);
    sqlite3_initialize();
    sqlite3_open(":memory:", &db);
    sqlite3_prepare_v2(db, "select null as nickname", -1, &row, NULL);
    while (sqlite3_step(row) == SQLITE_ROW) printf("%zu\n", strlen((const char *)sqlite3_column_text(row, 0)));
    sqlite3_finalize(row);
    return sqlite3_close(db);
}
