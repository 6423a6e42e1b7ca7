// A key destructor that sleeps for 50 ms and then spins for 20 ms of CPU time.
#include <pthread.h>
#include <time.h>

static pthread_key_t key;

static long cpu_time(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec * 1000000000L + t.tv_nsec;
}

static void slow_destructor(void *value) {
  (void)value;
  struct timespec nap = {0, 50000000};
  nanosleep(&nap, 0);
  for (long end = cpu_time() + 20000000; cpu_time() < end;) {
  }
}

static void *worker(void *value) {
  pthread_setspecific(key, value);
  return 0;
}

int main(void) {
  pthread_t thread;
  return pthread_key_create(&key, slow_destructor) || pthread_create(&thread, 0, worker, &key) ||
         pthread_join(thread, 0);
}
