#include "case.h"

struct Cache {
    int *volatile hits = new int();
    NOINLINE ~Cache() {
        delete hits;
        hits = nullptr;
    }
};
thread_local Cache local_cache;

struct Database {
    bool open = true;
    void close() {
        if (open)
            printf("%d hits\n", *local_cache.hits);
        open = false;
    }
    NOINLINE ~Database() { close(); }
};
Database database;

int main() {
    ++*local_cache.hits;
#ifdef FIXED
    database.close();
#endif
}
