// The kernel has SIGTRAP ignored in every kind of child, and in a program that asks it behind libc's back.
#include "../program.h"

#include <spawn.h>

static void report(const char *who) {
  char line[256];
  unsigned long long ignored = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "SigIgn: %llx", &ignored);
  printf("%s: %llu\n", who, ignored >> (SIGTRAP - 1) & 1);
  fflush(stdout);
}

static char *self;

static void *children(void *unused) {
  pid_t child;
  touch_probes();
  assert(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "spawned", NULL}, environ) == 0);
  reap(child);
  if ((child = vfork()) == 0) execl(self, self, "vforked", NULL);
  reap(child);
  if ((child = fork()) == 0) report("forked"), _exit(0);
  reap(child);
  return unused;
}

int main(int argc, char **argv) {
  self = argv[0];
  if (argc == 1) signal(SIGTRAP, SIG_IGN);
  touch_probes();
  report(argc > 1 ? argv[1] : "parent");
  if (argc == 1) children(NULL), pthread_join(start(children), NULL);
}
