// Makes its keys, threads and handlers, and tears them down at the end of its input.
#include "program.h"

#include <sys/prctl.h>

#include <atomic>

static pthread_key_t key;
static pthread_barrier_t barrier;
static std::atomic<int> calls;

struct Scratch {
  int uses = 0;
  ~Scratch() { calls += 1; }
};
static thread_local Scratch scratch;

static void release_cache(void *) { calls += 2; }
static void write_summary() { say("intact"); }

static void *serve_requests(void *) {
  scratch.uses++;
  pthread_setspecific(key, &key);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return nullptr;
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_key_create(&key, release_cache);
  atexit(write_summary);
  pthread_barrier_init(&barrier, nullptr, 4);
  pthread_t threads[] = {start(serve_requests), start(serve_requests), start(serve_requests)};
  pthread_barrier_wait(&barrier);
  say("ready");
  await_end_of_input();
  pthread_barrier_wait(&barrier);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}
