#include "case.h"

static volatile int bottom = -1;

NOINLINE static int descend(int depth) {
    volatile int frame[64] = {depth};
    return depth == bottom ? 0 : descend(depth + 1) + frame[0];
}

NOINLINE static void *walk(void *arg) { return (char *)arg + descend(0); }

int main(void) { return RUN(walk); }
