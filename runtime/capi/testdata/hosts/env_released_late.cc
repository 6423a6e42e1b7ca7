// A global holder, made before the library is loaded, releases the Env during
// exit. A library with static destructors would be gone by then.
#include <dlfcn.h>
#include <ortrace_rt.h>

#include <atomic>

#include "check.h"

static void* library;
#define API(name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))

static ortrace_key scratch;
static std::atomic<int> made, freed;

static void free_scratch(void* value) {
  delete static_cast<int*>(value);
  ++freed;
}

static int use_scratch(void*) {
  void* value;
  CHECK(API(ortrace_key_get)(scratch, &value) == ORTRACE_OK);
  if (value) return 0;
  CHECK(API(ortrace_key_set)(scratch, new int) == ORTRACE_OK);
  ++made;
  return 0;
}

struct EnvHolder {
  ortrace_env env{};
  decltype(&ortrace_env_release) release = nullptr;
  ~EnvHolder() {
    CHECK(freed == 0);
    CHECK(release(env) == ORTRACE_OK);
    CHECK(made >= 2 && freed == made);
  }
};
static EnvHolder app_env;

int main() {
  library = dlopen("libortrace_rt.so.1", RTLD_NOW);
  CHECK(library);
  app_env.release = API(ortrace_env_release);

  ortrace_pool_options options{};
  options.name = "compute";
  options.workers = 2;
  ortrace_pool pool;
  CHECK(API(ortrace_env_acquire)(&options, 1, &app_env.env) == ORTRACE_OK);
  CHECK(API(ortrace_env_pool)(app_env.env, "compute", &pool) == ORTRACE_OK);
  CHECK(API(ortrace_key_create)(app_env.env, free_scratch, &scratch) == ORTRACE_OK);
  use_scratch(nullptr);
  for (int i = 0; i < 8; i++) {
    ortrace_task task;
    CHECK(API(ortrace_pool_submit)(pool, use_scratch, nullptr, &task) == ORTRACE_OK);
    CHECK(API(ortrace_task_wait)(task, nullptr) == ORTRACE_OK);
  }
}
