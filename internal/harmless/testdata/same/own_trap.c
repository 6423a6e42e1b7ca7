// A program's own breakpoints and SIGTRAPs reach its handler.
#include "../program.h"

static void caught(int signal, siginfo_t *info, void *context) {
  printf("code %d\n", info->si_code);
  pass_breakpoint(info, context);
}

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = caught, .sa_flags = SA_SIGINFO}, NULL);
  touch_probes();
  own_breakpoint();
  raise(SIGTRAP);
  kill(getpid(), SIGTRAP);
}
