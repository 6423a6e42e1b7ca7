#include <apr_general.h>
#include <apr_pools.h>
#include <apr_strings.h>
#include <cstdio>
#include <cstdlib>

class Journal {
  public:
    void open(const char *name) {
        apr_pool_create(&pool_, nullptr);
        name_ = name;
    }
    void record(const char *what) { std::puts(apr_psprintf(pool_, "%s %d: %s", name_, ++entries_, what)); }
    __attribute__((noinline)) ~Journal() {
        if (!pool_)
            return;
        record("closed");
        apr_pool_destroy(pool_);
    }

  private:
    apr_pool_t *pool_ = nullptr;
    const char *name_ = nullptr;
    int entries_ = 0;
};

#ifndef FIXED
static Journal journal;
#endif

int main() {
    apr_initialize();
    std::atexit(apr_terminate);
#ifdef FIXED
    static Journal journal;
#endif
    journal.open("checkout");
    journal.record("revision 12");
    return 0;
}
