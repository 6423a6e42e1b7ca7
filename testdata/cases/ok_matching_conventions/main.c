#include "case.h"

struct totals {
    int sent, received, dropped;
};

NOINLINE __attribute__((stdcall)) static int add(int a, int b) { return a + b; }

NOINLINE static struct totals collect(int n) { return (struct totals){n, n, 0}; }

static int(__attribute__((stdcall)) *volatile adder)(int, int) = add;
static struct totals (*volatile collector)(int) = collect;

NOINLINE static void summarise(void) { printf("%d\n", adder(collector(2).sent, 1)); }

int main(void) { return atexit(summarise); }
