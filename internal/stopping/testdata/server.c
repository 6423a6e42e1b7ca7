// Shrugs off a SIGINT, works on, takes a SIGTERM in the way that its argument names, drains, and returns.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

static void rest(long ms) {
  struct timespec t = {0, ms * 1000000};
  while (nanosleep(&t, &t) != 0) {
  }
}

static volatile sig_atomic_t taken;
static void on_interrupt(int number) { taken = number; }

static void on_term(int number) {
  rest(400);
  taken = number;
}

static void exit_on_term(int number) {
  rest(100);
  exit(number != SIGTERM);
}

int main(int argc, char **argv) {
  const char *way = argv[argc - 1];
  sigset_t term;
  sigemptyset(&term), sigaddset(&term, SIGTERM);
  signal(SIGINT, on_interrupt);
  signal(SIGTERM, strcmp(way, "exit") ? on_term : exit_on_term);
  if (!strcmp(way, "sigwait") || !strcmp(way, "signalfd")) sigprocmask(SIG_BLOCK, &term, NULL);
  int file = strcmp(way, "signalfd") ? -1 : signalfd(-1, &term, 0);
  kill(getpid(), SIGINT);
  rest(600);

  kill(getpid(), SIGTERM);
  int number;
  struct signalfd_siginfo info;
  if (!strcmp(way, "sigwait") && sigwait(&term, &number)) return 1;
  if (file >= 0 && read(file, &info, sizeof info) != sizeof info) return 1;
  rest(100);
  return 0;
}
