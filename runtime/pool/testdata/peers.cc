// Times the loop of bench_test.go under OpenMP or oneTBB, on two threads.
// Usage: peers openmp|tbb|serial N CALLS. Prints nanoseconds a call and a checksum.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

static uint64_t mix(uint64_t x) { return (x ^ x >> 29) * 6364136223846793005u + 1; }

template <class Loop>
static double measure(int calls, Loop loop) {
  for (int i = 0; i < calls; i++) loop();
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; i++) loop();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::string peer = argv[1];
  int n = std::stoi(argv[2]), calls = std::stoi(argv[3]);
  std::vector<uint64_t> values(n);
  uint64_t* v = values.data();
  double ns;
  if (peer == "openmp") {
    ns = measure(calls, [=] {
#pragma omp parallel for num_threads(2) schedule(static)
      for (int i = 0; i < n; i++) v[i] = mix(v[i]);
    });
  } else if (peer == "tbb") {
    tbb::global_control threads(tbb::global_control::max_allowed_parallelism, 2);
    ns = measure(calls, [=] {
      tbb::parallel_for(
          tbb::blocked_range<int>(0, n),
          [=](const tbb::blocked_range<int>& r) {
            for (int i = r.begin(); i < r.end(); i++) v[i] = mix(v[i]);
          },
          tbb::static_partitioner());
    });
  } else {
    ns = measure(calls, [=] {
      for (int i = 0; i < n; i++) v[i] = mix(v[i]);
    });
  }
  uint64_t sum = 0;
  for (uint64_t value : values) sum += value;
  std::printf("%f %llu\n", ns, static_cast<unsigned long long>(sum));
}
