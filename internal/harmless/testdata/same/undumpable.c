// A process that closes its memory to debuggers, as ssh-agent does, can go on forking.
#include "../program.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

static void *touch(void *unused) {
  touch_probes();
  return unused;
}

int main(void) {
  prctl(PR_SET_DUMPABLE, 0);
  pthread_join(start(touch), NULL);
  pid_t child = fork();
  if (child == 0) {
    pthread_join(start(touch), NULL);
    exit(8);
  }
  printf("%#x\n", reap(child));
  if ((child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) == 0) {
    touch_probes();
    _exit(9 + prctl(PR_GET_DUMPABLE));
  }
  printf("%#x\n", reap(child));
}
