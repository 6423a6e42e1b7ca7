// A key destructor needs other per-thread state. A thread_local would already be
// destroyed, so the state is in an older key, which outlives the newer one and
// every thread_local.
#include <ortrace_rt.h>
#include <pthread.h>

#include <atomic>

#include "check.h"

struct ThreadState {
  int users = 0;
};
static ortrace_key state_key, attachment_key;
static std::atomic<int> destroyed;

static ThreadState* current_state() {
  void* state;
  OK(ortrace_key_get(state_key, &state));
  CHECK(state);
  return static_cast<ThreadState*>(state);
}

struct Span {
  Span() { ++current_state()->users; }
  ~Span() { --current_state()->users; }
};

static void detach_thread(void*) { CHECK(--current_state()->users == 0); }

static void free_state(void* value) {
  auto* state = static_cast<ThreadState*>(value);
  CHECK(state->users == 0);
  delete state;
  ++destroyed;
}

static int attach(void*) {
  auto* state = new ThreadState;
  state->users = 1;
  OK(ortrace_key_set(state_key, state));
  OK(ortrace_key_set(attachment_key, state));
  thread_local Span span;
  return 0;
}

static void* dispatch_worker(void*) {
  attach(nullptr);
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
  OK(ortrace_key_create(env, free_state, &state_key));
  OK(ortrace_key_create(env, detach_thread, &attachment_key));

  pthread_t worker;
  CHECK(pthread_create(&worker, nullptr, dispatch_worker, nullptr) == 0);
  CHECK(pthread_join(worker, nullptr) == 0);
  CHECK(destroyed == 1);

  OK(ortrace_pool_submit(pool, attach, nullptr, nullptr));
  OK(ortrace_env_release(env));
  CHECK(destroyed == 2);
}
