// Leaves orphans that exit, and waits until process 1 has reaped each.
#include "program.h"

int main(void) {
  for (int i = 0; i < 5; i++) {
    int ends[2];
    pid_t orphan, parent;
    assert(pipe(ends) == 0);
    if ((parent = fork()) == 0) {
      if ((orphan = fork()) == 0) {
        while (getppid() != 1) usleep(1000);
        exit(0);
      }
      _exit(write(ends[1], &orphan, sizeof orphan) < 0);
    }
    assert(reap(parent) == 0 && read(ends[0], &orphan, sizeof orphan) > 0);
    while (kill(orphan, 0) == 0) usleep(1000);
  }
  say("intact");
}
