#include "case.h"
#include <memory>
struct Stats { int n; };
Stats *stats;
void stats_init() { stats = new Stats{1}; }
void stats_free() { delete stats; stats = nullptr; }
static void report() { printf("%d\n", stats->n); }
int main(int argc, char **) {
#ifdef FIXED
    stats_init();
#endif
    if (argc > 3) stats_free();
    atexit(report);
    static auto shared = std::make_shared<int>(1);
}
