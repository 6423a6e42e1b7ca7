// Takes one SIGTERM in the way that its argument names, and exits.
#include "program.h"
#include <sys/signalfd.h>

void on_request(int signal) { (void)signal; }

int main(int argc, char **argv) {
  sigset_t term, none;
  sigemptyset(&none), sigemptyset(&term), sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, NULL);
  if (!strcmp(argv[1], "handler")) signal(SIGTERM, on_request);
  printf("%d\n", getpid());
  say("ready");
  int taken;
  struct signalfd_siginfo info;
  if (!strcmp(argv[1], "handler")) return sigsuspend(&none) != -1 || errno != EINTR;
  if (!strcmp(argv[1], "sigwait")) return sigwait(&term, &taken);
  return read(signalfd(-1, &term, 0), &info, sizeof info) != sizeof info;
}
