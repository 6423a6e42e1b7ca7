#include <leveldb/db.h>

#include <memory>

#include "case.h"

struct Cursor {
    std::unique_ptr<leveldb::Iterator> iterator;
    NOINLINE ~Cursor() { puts(iterator ? "cursor closed" : "cursor was released"); }
};

struct Index {
    std::unique_ptr<leveldb::DB> db;

    explicit Index(const char *path) {
        leveldb::Options options;
        options.create_if_missing = true;
        leveldb::DB *opened;
        if (!leveldb::DB::Open(options, path, &opened).ok()) _exit(2);
        db.reset(opened);
    }
    NOINLINE void close() {
        db.reset();
        puts("index closed");
    }
};

int main() {
    Index index("index.db");
    index.db->Put({}, "ada", "1815");
    Cursor cursor{std::unique_ptr<leveldb::Iterator>(index.db->NewIterator({}))};
    cursor.iterator->SeekToFirst();
    puts(cursor.iterator->value().ToString().c_str());
#ifdef FIXED
    cursor.iterator.reset();
#endif
    index.close();
}
