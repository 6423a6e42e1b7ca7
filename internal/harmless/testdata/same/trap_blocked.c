// A probe leaves SIGTRAP blocked, and its handler in place.
#include "../program.h"

static void caught(int signal) { say("caught"); }

int main(void) {
  signal(SIGTRAP, caught);
  change_mask(SIG_BLOCK, SIGTRAP);
  touch_probes();
  printf("blocked %d\n", blocked(SIGTRAP));
  raise(SIGTRAP);
  say("pending");
  change_mask(SIG_UNBLOCK, SIGTRAP);
  touch_probes();
  printf("blocked %d, kept %d\n", blocked(SIGTRAP), signal(SIGTRAP, SIG_DFL) == caught);
}
