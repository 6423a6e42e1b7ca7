// Cancellation runs cleanup handlers and key destructors.
#include "../program.h"

static pthread_key_t key;
static pthread_barrier_t ready;

static void tell(void *line) { say(line); }

static void *victim(void *unused) {
  pthread_setspecific(key, "key");
  pthread_cleanup_push(tell, "cleanup");
  pthread_barrier_wait(&ready);
  for (;;) pause();
  pthread_cleanup_pop(0);
}

int main(void) {
  void *result;
  pthread_key_create(&key, tell);
  pthread_barrier_init(&ready, NULL, 2);
  pthread_t thread = start(victim);
  pthread_barrier_wait(&ready);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  return result != PTHREAD_CANCELED;
}
