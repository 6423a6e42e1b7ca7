// Echoes lines from its terminal, and tells of the signals that it gets.
#include "program.h"

static void tell(int signal) { assert(write(1, signal == SIGCONT ? "continued\n" : "interrupt\n", 10) == 10); }

int main(void) {
  char line[64];
  signal(SIGCONT, tell);
  signal(SIGINT, tell);
  say(tcgetpgrp(0) == getpgrp() ? "in the foreground" : "in the background");
  while (fgets(line, sizeof line, stdin)) {
    touch_probes();
    printf("got %s", line);
  }
  return 6;
}
