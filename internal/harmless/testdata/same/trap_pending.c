// A SIGTRAP that is blocked and pending stays so across probes, whether it is the thread's or the process's.
#include "../program.h"

static volatile sig_atomic_t handled;

static void count(int signal) { handled++; }
static void nothing(void) {}

static void *pend(void *to_process) {
  sigset_t pending;
  change_mask(SIG_BLOCK, SIGTRAP);
  to_process ? kill(getpid(), SIGTRAP) : raise(SIGTRAP);
  atexit(nothing);
  touch_probes();
  sigpending(&pending);
  printf("handled %d, pending %d, blocked %d\n", handled, sigismember(&pending, SIGTRAP), blocked(SIGTRAP));
  change_mask(SIG_UNBLOCK, SIGTRAP);
  printf("handled %d\n", handled);
  return NULL;
}

int main(void) {
  signal(SIGTRAP, count);
  pend(NULL);
  pend("process");
  pthread_join(start(pend), NULL);
  signal(SIGTRAP, SIG_DFL);
  change_mask(SIG_BLOCK, SIGTRAP);
  raise(SIGTRAP);
  touch_probes();
  say("alive");
}
