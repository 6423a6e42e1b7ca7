// The C++ header: owners, lambdas, typed keys and exceptions.
#include <ortrace_rt.hpp>
#include <string>

#include "check.h"

static std::atomic<long> total;
struct Tally {
  long sum = 0;
  ~Tally() { total += sum; }
};

template <class F>
static std::string thrown_by(F function) {
  try {
    function();
  } catch (const ortrace::error& e) {
    return std::to_string(e.status());
  } catch (const std::logic_error& e) {
    return e.what();
  }
  return "nothing";
}

int main() {
  {
    ortrace_pool_options options{};
    options.name = "compute";
    options.workers = 2;
    ortrace::env env({options});
    ortrace::key<Tally> tallies(env);
    ortrace::session session(env);
    CHECK(thrown_by([&] { env.pool("other"); }) == std::to_string(ORTRACE_NO_POOL));
    ortrace::env moved = std::move(env);
    session.pool("compute").parallel_for(1000, [&](size_t lo, size_t hi) {
      while (lo < hi) tallies.local().sum += lo++;
    });
    CHECK(total == 0);
  }
  CHECK(total == 499500);

  ortrace_pool_options one{};
  one.workers = 1;
  ortrace::pool pool(one);
  pool = ortrace::pool(one);
  CHECK(*pool.submit([] { return std::unique_ptr<int>(new int(7)); }).get() == 7);
  auto failing = pool.submit([] { throw std::logic_error("task"); });
  CHECK(thrown_by([&] { failing.get(); }) == "task");
  CHECK(thrown_by([&] { failing.get(); }) == std::to_string(ORTRACE_STALE));
  CHECK(thrown_by([&] { pool.parallel_for(100, [](size_t, size_t) { throw std::logic_error("loop"); }); }) == "loop");
  CHECK(thrown_by([] { ortrace::thread([] { throw std::logic_error("thread"); }).join(); }) == "thread");
  auto canceling = pool.submit([&] {
    auto queued = pool.submit([] { return 1; });
    queued.cancel();
    return thrown_by([&] { queued.get(); });
  });
  CHECK(canceling.get() == std::to_string(ORTRACE_CANCELED));

  total = 0;
  {
    ortrace::key<Tally> tallies;
    tallies.local().sum = 1;
    ortrace::thread joined([&] { tallies.local().sum = 10; });
    auto awaited = pool.submit([&] { tallies.local().sum = 100; });
  }
  CHECK(total == 111);
}
