// posix_spawn, system and popen work from any thread, and report a missing program.
#include "../program.h"

#include <spawn.h>

static void *spawn(void *unused) {
  pid_t child;
  char *args[] = {"sh", "-c", "exit 5", NULL};
  printf("%d ", posix_spawn(&child, "/no/such", NULL, NULL, args, environ));
  assert(posix_spawn(&child, "/bin/sh", NULL, NULL, args, environ) == 0);
  printf("%#x ", reap(child));
  printf("%#x ", system("exit 6"));
  FILE *echo = popen("echo x", "r");
  printf("%c\n", fgetc(echo));
  pclose(echo);
  return unused;
}

int main(void) {
  spawn(NULL);
  pthread_join(start(spawn), NULL);
}
