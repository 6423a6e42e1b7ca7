// Sends its process group every signal that it can handle, and runs into probes after each.
#include "program.h"

static volatile sig_atomic_t handled;

static void count(int signal) { handled++; }

int main(void) {
  for (int s = 1; s < NSIG; s++) {
    // The job-control signals rightly stop ortrace.
    if (s == SIGTSTP || s == SIGTTIN || s == SIGTTOU || signal(s, count) == SIG_ERR) continue;
    handled = 0;
    kill(0, s);
    usleep(5000);
    touch_probes();
    if (handled != 1) printf("signal %d came %d times\n", s, handled);
  }
  say("intact");
}
