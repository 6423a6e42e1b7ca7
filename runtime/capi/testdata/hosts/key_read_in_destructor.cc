// A key destructor reads its own key, on a thread of the host and on a worker.
// A plain pthread key would yield NULL there.
#include <ortrace_rt.h>
#include <pthread.h>

#include <atomic>

#include "check.h"

struct ThreadRecord {
  int calls = 0;
};
static ortrace_key record_key;
static std::atomic<int> detached;

static void detach_thread(void* value) {
  void* current;
  OK(ortrace_key_get(record_key, &current));
  CHECK(current == value);
  delete static_cast<ThreadRecord*>(value);
  ++detached;
}

static int count_call(void*) {
  void* record;
  OK(ortrace_key_get(record_key, &record));
  if (!record) OK(ortrace_key_set(record_key, record = new ThreadRecord));
  return ++static_cast<ThreadRecord*>(record)->calls;
}

static void* dispatch_worker(void*) {
  CHECK(count_call(nullptr) == 1);
  CHECK(count_call(nullptr) == 2);
  return nullptr;
}

int main() {
  ortrace_pool_options options{};
  options.name = "compute";
  options.workers = 2;
  ortrace_env env;
  ortrace_pool pool;
  OK(ortrace_env_acquire(&options, 1, &env));
  OK(ortrace_env_pool(env, "compute", &pool));
  OK(ortrace_key_create(env, detach_thread, &record_key));

  pthread_t worker;
  CHECK(pthread_create(&worker, nullptr, dispatch_worker, nullptr) == 0);
  CHECK(pthread_join(worker, nullptr) == 0);
  CHECK(detached == 1);

  OK(ortrace_pool_submit(pool, count_call, nullptr, nullptr));
  OK(ortrace_env_release(env));
  CHECK(detached == 2);
}
