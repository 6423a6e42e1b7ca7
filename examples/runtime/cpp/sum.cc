// Sums a range in parallel, with one tally for each thread.
//
//   make lib
//   cmake -S examples/runtime/cpp -B build/sum -DCMAKE_PREFIX_PATH=$PWD/build && cmake --build build/sum
//   build/sum/sum
#include <cstdio>
#include <ortrace_rt.hpp>

static std::atomic<unsigned long long> total;

// Destroyed once for each thread: as a worker exits, or as the Env closes the key.
struct Tally {
  unsigned long long sum = 0;
  ~Tally() { total += sum; }
};

static void add_up(size_t n) {
  ortrace_pool_options compute{};
  compute.name = "compute";
  ortrace::env env({compute});
  ortrace::key<Tally> tallies(env);
  env.pool("compute").parallel_for(n, [&](size_t lo, size_t hi) {
    Tally& tally = tallies.local();
    while (lo < hi) tally.sum += lo++;
  });
}

int main() {
  add_up(1000000);
  std::printf("%llu\n", total.load());
}
