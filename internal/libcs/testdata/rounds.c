// Four destructors run in every round, and three of them set their key even in the last.
// One is followed by a key without a destructor, and one is in glibc's second block of keys.
#include <pthread.h>

static pthread_key_t keys[40];
static int settled;

static void before_plain(void *value) {
  pthread_setspecific(keys[0], value);
  pthread_setspecific(keys[1], value);
}
static void before_next(void *value) { pthread_setspecific(keys[2], value); }
static void settles(void *value) { pthread_setspecific(keys[3], ++settled < 4 ? value : 0); }
static void last(void *value) { pthread_setspecific(keys[39], value); }

static void *worker(void *unused) {
  pthread_setspecific(keys[0], (void *)0x10);
  pthread_setspecific(keys[2], (void *)0x20);
  pthread_setspecific(keys[3], (void *)0x30);
  pthread_setspecific(keys[39], (void *)0x40);
  return unused;
}

int main(void) {
  void (*destructors[40])(void *) = {before_plain, 0, before_next, settles, [39] = last};
  pthread_t thread;
  for (int i = 0; i < 40; i++) pthread_key_create(&keys[i], destructors[i]);
  return pthread_create(&thread, 0, worker, 0) || pthread_join(thread, 0);
}
