// A vfork child shares its parent's memory, and the probes in it.
#include "../program.h"

int main(void) {
  static volatile int shared;
  pid_t child = vfork();
  if (child == 0) {
    shared = 1;
    _exit(3);
  }
  printf("%#x %d\n", reap(child), shared);
  if ((child = vfork()) == 0) execl("/bin/sh", "sh", "-c", "exit 4", NULL);
  printf("%#x\n", reap(child));
  touch_probes();
}
