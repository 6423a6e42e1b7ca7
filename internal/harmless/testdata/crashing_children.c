// crashing_children HOW [late]: a worker thread starts children that crash in an exit handler.
// If it is late, a thousand threads have come and gone before it.
#include "program.h"

#include <spawn.h>

static int *volatile counter;
static char *self, *how;

static void count_exit(void) { ++*counter; }
static void *idle(void *unused) { return unused; }

static void *start_child(void *unused) {
  pid_t child = 0;
  char *args[] = {self, NULL};
  if (!strcmp(how, "spawn")) assert(posix_spawn(&child, self, NULL, NULL, args, environ) == 0);
  else if ((child = fork()) == 0 && !strcmp(how, "exec")) execv(self, args);
  if (child == 0) exit(atexit(count_exit));
  assert(WTERMSIG(reap(child)) == SIGSEGV);
  return unused;
}

int main(int argc, char **argv) {
  if (argc == 1) return atexit(count_exit);
  self = argv[0], how = argv[1];
  for (int i = 0; argc > 2 && i < 1000; i++) pthread_join(start(idle), NULL);
  for (int i = 0; i < 10; i++) pthread_join(start(start_child), NULL);
}
