// A handler that asked to be reset is not brought back.
#include "../program.h"

static void caught(int signal) { say("caught"); }

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_handler = caught, .sa_flags = SA_RESETHAND}, NULL);
  raise(SIGTRAP);
  touch_probes();
  raise(SIGTRAP);
}
