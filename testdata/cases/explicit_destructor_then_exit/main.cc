#include "case.h"
struct Cache { char *slab = (char *)malloc(200); NOINLINE ~Cache() { free(slab); } };
Cache cache;
NOINLINE static void shutdown_app() {
#ifndef FIXED
    cache.~Cache();
#endif
    puts("down");
}
int main() { shutdown_app(); }
