// A worker that blocks every signal keeps its mask, and the process its SIGTRAP handler.
#include "../program.h"

static void caught(int signal) {
  say("caught");
  exit(0);
}

static void *worker(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  touch_probes();
  printf("worker blocks it: %d\n", blocked(SIGTRAP));
  return unused;
}

int main(void) {
  pthread_join(start(worker), NULL);
  signal(SIGTRAP, caught);
  pthread_join(start(worker), NULL);
  printf("main blocks it: %d\n", blocked(SIGTRAP));
  own_breakpoint();
}
