// everything PLUGIN [delete]: goes through each kind of teardown once.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

static volatile int state;

struct Global {
  ~Global() { state = 1; }
} the_global;

struct Local {
  int uses = 0;
  ~Local() { state = 2; }
};
thread_local Local the_local;

pthread_key_t the_key;

static void the_key_destructor(void* value) { pthread_setspecific(the_key, value); }

static void* the_worker(void*) {
  the_local.uses++;
  pthread_setspecific(the_key, &the_key);
  return nullptr;
}

__attribute__((noinline)) static void fail() {
  try {
    throw std::runtime_error("caught");
  } catch (const std::exception&) {
  }
}

static void the_handler() { fail(); }
__attribute__((destructor)) static void the_fini() { state = 3; }

int main(int argc, char** argv) {
  fail();  // Outside teardown, so not recorded.
  pthread_key_create(&the_key, the_key_destructor);
  pthread_t worker;
  pthread_create(&worker, nullptr, the_worker, nullptr);
  pthread_join(worker, nullptr);
  pthread_key_delete(the_key);

  void* plugin = dlopen(argv[1], RTLD_NOW);
  if (!plugin) return 2;
  if (argc > 2) unlink(argv[1]);
  dlclose(plugin);
  return atexit(the_handler);
}
