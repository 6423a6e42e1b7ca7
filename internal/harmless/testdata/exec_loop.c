// exec_loop [thread]: replaces itself over and over, from its main thread or another, until its input ends.
#include <poll.h>

#include "program.h"

static void *again(void *argv) {
  execv(*(char **)argv, argv);
  abort();
}

int main(int argc, char **argv) {
  if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0) return puts("intact") < 0;
  touch_probes();
  if (argc == 1) again(argv);
  pthread_t thread;
  pthread_create(&thread, NULL, again, argv);
  for (;;) pause();
}
