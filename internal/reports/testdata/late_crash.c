// Crashes in a function that an exit handler calls. Nothing in it is exported.
#include <stdlib.h>

static int *volatile counter;

__attribute__((noinline)) static void count(void) { ++*counter; }

static void flush_counters(void) {
  count();
  counter = NULL;
}

int main(void) { return atexit(flush_counters); }
