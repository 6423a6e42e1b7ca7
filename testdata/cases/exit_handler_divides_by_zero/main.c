#include "case.h"

static volatile int total = 10, samples;
char *banner;

NOINLINE static void print_average(void) {
#ifdef FIXED
    if (!samples)
        return;
#endif
    printf("%d\n", total / samples);
}

NOINLINE static void free_banner(void) {
    free(banner);
    banner = NULL;
}

int main(void) {
    banner = strdup("benchmark");
    atexit(print_average);
    atexit(free_banner);
    return 0;
}
