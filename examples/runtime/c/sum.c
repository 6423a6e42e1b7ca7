// Sums a range in parallel, with one tally for each thread.
//
//   make lib
//   cc examples/runtime/c/sum.c $(PKG_CONFIG_PATH=build/lib/pkgconfig pkg-config --cflags --libs ortrace-rt) -o sum
//   LD_LIBRARY_PATH=build/lib ./sum
#include <ortrace_rt.h>
#include <stdio.h>
#include <stdlib.h>

static ortrace_key tally_key;
static unsigned long long total;

// Runs once for each thread's tally: as a worker exits, or as the Env closes the key.
static void collect(void *tally) {
  __atomic_fetch_add(&total, *(unsigned long long *)tally, __ATOMIC_RELAXED);
  free(tally);
}

static int add(void *arg, size_t lo, size_t hi) {
  void *tally;
  (void)arg;
  if (ortrace_key_get(tally_key, &tally)) return 1;
  if (!tally) {
    tally = calloc(1, sizeof(unsigned long long));
    if (!tally || ortrace_key_set(tally_key, tally)) {
      free(tally);
      return 1;
    }
  }
  while (lo < hi) *(unsigned long long *)tally += lo++;
  return 0;
}

int main(void) {
  ortrace_pool_options compute = {.name = "compute", .workers = 3};
  ortrace_env env;
  ortrace_pool pool;
  int failed = ortrace_env_acquire(&compute, 1, &env) || ortrace_env_pool(env, "compute", &pool) ||
               ortrace_key_create(env, collect, &tally_key) || ortrace_pool_parallel_for(pool, 1000000, 0, add, NULL);
  if (failed) fprintf(stderr, "sum: %s\n", ortrace_last_error());

  // When this returns, every worker has been joined and every tally collected.
  ortrace_env_release(env);
  if (!failed) printf("%llu\n", total);
  return failed;
}
