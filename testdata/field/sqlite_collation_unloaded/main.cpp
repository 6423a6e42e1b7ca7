#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <sqlite3.h>
#include <vector>

struct Unload {
    void operator()(void *handle) const { dlclose(handle); }
};

struct Connection {
    sqlite3 *db = nullptr;
    Connection() { sqlite3_open(":memory:", &db); }
    ~Connection() {
        if (sqlite3_close(db) != SQLITE_OK) std::_Exit(3);
    }
};

class Catalogue {
public:
    void extend(const char *name) {
        void *handle = dlopen(name, RTLD_NOW);
        if (!handle) std::exit(2);
        extensions_.emplace_back(handle);
        reinterpret_cast<int (*)(sqlite3 *)>(dlsym(handle, "extension_attach"))(connection_->db);
    }
    int run(const char *sql) { return sqlite3_exec(connection_->db, sql, nullptr, nullptr, nullptr); }

private:
#ifdef FIXED
    std::vector<std::unique_ptr<void, Unload>> extensions_;
#endif
    std::shared_ptr<Connection> connection_ = std::make_shared<Connection>();
#ifndef FIXED
    std::vector<std::unique_ptr<void, Unload>> extensions_;
#endif
};

int main() {
    Catalogue catalogue;
    catalogue.extend("libnatsort.so");
    return catalogue.run("create table t(n); insert into t values ('a10'), ('a9'); select n from t order by n collate natsort");
}
