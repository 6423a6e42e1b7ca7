// A child that no tracer may follow runs into what would be probes.
#include "../program.h"

#include <sched.h>
#include <sys/syscall.h>

static int child(void *unused) {
  touch_probes();
  _exit(7);
}

int main(void) {
  static char stack[1 << 16];
  for (int raw = 0; raw < 2; raw++) {
    pid_t parent = fork();
    if (parent == 0) {
      int flags = CLONE_UNTRACED | SIGCHLD;
      pid_t made = raw ? syscall(SYS_clone, flags, 0, 0, 0, 0) : clone(child, stack + sizeof stack, flags, NULL);
      if (made == 0) child(NULL);
      printf("%#x\n", reap(made));
      exit(0);
    }
    printf("%#x\n", reap(parent)), fflush(stdout);
  }
}
