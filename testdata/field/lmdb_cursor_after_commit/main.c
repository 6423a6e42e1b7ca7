#include <lmdb.h>

#include "case.h"

static MDB_txn *txn;

NOINLINE static MDB_cursor *open_cursor(MDB_env *env) {
    MDB_dbi dbi;
    MDB_cursor *cursor;
    if (mdb_txn_begin(env, NULL, 0, &txn) || mdb_dbi_open(txn, NULL, 0, &dbi) || mdb_cursor_open(txn, dbi, &cursor)) _exit(2);
    return cursor;
}

NOINLINE static void transaction_finish(void) {
    mdb_txn_commit(txn);
    txn = NULL;
}

NOINLINE static void print_next(MDB_cursor *cursor) {
    MDB_val key, value;
    puts(mdb_strerror(mdb_cursor_get(cursor, &key, &value, MDB_NEXT)));
}

int main(void) {
    MDB_env *env;
    if (mdb_env_create(&env) || mdb_env_open(env, "names.mdb", MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600)) return 2;
    MDB_cursor *cursor = open_cursor(env);
#ifdef FIXED
    print_next(cursor);
    transaction_finish();
#else
    transaction_finish();
    print_next(cursor);
#endif
    mdb_env_close(env);
    return 0;
}
