// The leader exits. After the end of input, another thread runs five key destructors and ends the process.
#include "program.h"

static pthread_key_t key;

static void *worker(void *unused) {
  pthread_setspecific(key, &key);
  return unused;
}

static void *heir(void *unused) {
  await_state(getpid(), 'Z');
  say("ready");
  await_end_of_input();
  for (int i = 0; i < 5; i++) pthread_join(start(worker), NULL);
  exit(4);
}

int main(void) {
  pthread_key_create(&key, discard);
  start(heir);
  pthread_exit(NULL);
}
