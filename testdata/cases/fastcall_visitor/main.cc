#include "case.h"

struct Region {
    int bounds[12];
};
using Visitor = int (*)(Region);

#ifndef FIXED
__attribute__((fastcall))
#endif
NOINLINE int release_region(Region region) { return region.bounds[0]; }

static Visitor volatile visitor = reinterpret_cast<Visitor>(release_region);
static pthread_key_t regions_key;
static Region dirty;

NOINLINE static int visit() { return visitor(dirty) + 1; }

NOINLINE static void release_regions(void *) {
    volatile int results[64] = {0}; // The slot that visit returns through.
    results[63] = visit();
    printf("%d\n", results[63]);
}

NOINLINE static void *paint(void *arg) {
    pthread_setspecific(regions_key, &dirty);
    return arg;
}

int main() {
    pthread_key_create(&regions_key, release_regions);
    RUN(paint);
}
