// SIGTRAP stays ignored across probes, fork and exec.
#include "../program.h"

int main(int argc, char **argv) {
  if (argc == 1) signal(SIGTRAP, SIG_IGN);
  touch_probes();
  raise(SIGTRAP);
  struct sigaction action;
  sigaction(SIGTRAP, NULL, &action);
  say(action.sa_handler == SIG_IGN ? "ignored" : "reset");
  touch_probes();
  if (argc > 1) return 0;
  pid_t child = fork();
  if (child == 0) execl(argv[0], argv[0], "again", NULL);
  return reap(child);
}
