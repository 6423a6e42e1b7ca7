// A program can debug its children, in each of the ways that debuggers start.
#include "../program.h"

#include <sys/ptrace.h>

static void follow(const char *how, pid_t child) {
  int status, stops = 0;
  for (; WIFSTOPPED(status = reap(child)); stops++) ptrace(PTRACE_CONT, child, 0, 0);
  printf("%s: %d stops, status %#x\n", how, stops, status), fflush(stdout);
}

static char *self;

static void *debug(void *unused) {
  pid_t child;
  if ((child = fork()) == 0) {
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) execl(self, self, "child", NULL);
    _exit(1);
  }
  follow("fork", child);

  int go[2];
  assert(pipe(go) == 0);
  if ((child = fork()) == 0) {
    if (read(go[0], &(char){0}, 1) == 1) touch_probes(), raise(SIGUSR1);
    _exit(6);
  }
  printf("seize %ld\n", ptrace(PTRACE_SEIZE, child, 0, 0));
  assert(write(go[1], "", 1) == 1);
  follow("seize", child);
  return unused;
}

int main(int argc, char **argv) {
  self = argv[0];
  touch_probes();
  if (argc > 1) return 5;
  debug(NULL);
  pthread_join(start(debug), NULL);
  pid_t child = vfork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) signal(SIGPIPE, SIG_DFL), execl(self, self, "child", NULL);
    _exit(1);
  }
  follow("vfork", child);
  touch_probes();
}
