// exec_loop [thread [busy]]: replaces itself over and over, from its main thread or another, until its input ends.
// If it is busy, more threads come and go meanwhile.
#include <poll.h>

#include "program.h"

static void *again(void *argv) {
  execv(*(char **)argv, argv);
  abort();
}

static void *leave(void *unused) { return unused; }

static void *spawn(void *unused) {
  // An exec makes it fail.
  for (pthread_t thread; pthread_create(&thread, NULL, leave, NULL) == 0;) pthread_join(thread, NULL);
  return unused;
}

int main(int argc, char **argv) {
  if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0) return puts("intact") < 0;
  touch_probes();
  if (argc == 1) again(argv);
  for (int i = 0; argc > 2 && i < 4; i++) start(spawn);
  pthread_t thread;
  pthread_create(&thread, NULL, again, argv);
  for (;;) pause();
}
