// Real-time signals arrive once each, in order and with their values, among probes.
#include "../program.h"

enum { COUNT = 200 };
static volatile int received;

static void caught(int signal, siginfo_t *info, void *context) { assert(info->si_value.sival_int == received++); }

int main(void) {
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = caught, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    for (int i = 0; i < COUNT; i++, usleep(100)) assert(sigqueue(parent, SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    _exit(0);
  }
  while (received < COUNT) touch_probes();
  printf("%d %d\n", reap(child), received);
}
