// tenant makes a key and two threads, says "ready", and waits for the end of its input.
// Then the threads exit. With an argument, the second of them aborts in its key destructor.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void tenant_release(void *value);

static pthread_key_t key;
static pthread_barrier_t barrier;

static void *tenant_worker(void *value) {
  pthread_setspecific(key, value);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[2];
  pthread_key_create(&key, tenant_release);
  pthread_barrier_init(&barrier, NULL, 3);
  pthread_create(&threads[0], NULL, tenant_worker, "keep");
  pthread_create(&threads[1], NULL, tenant_worker, argc > 1 ? "abort" : "keep");
  pthread_barrier_wait(&barrier);
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) continue;
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  return 0;
}
