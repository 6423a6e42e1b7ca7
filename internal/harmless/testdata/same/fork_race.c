// Children forked while another thread loads libraries and hits probes run on unharmed.
#include "../program.h"

#include <dlfcn.h>
#include <sys/syscall.h>

static _Atomic int done;

static void *load(void *unused) {
  while (!done) {
    dlclose(dlopen("libgcc_s.so.1", RTLD_NOW));
    touch_probes();
  }
  return unused;
}

int main(void) {
  pthread_t loader = start(load);
  for (int i = 0; i < 30; i++) {
    pid_t child = fork();
    if (child == 0) {
      touch_probes();
      _exit(7);
    }
    assert(reap(child) == 7 << 8);
  }
  done = 1;
  pthread_join(loader, NULL);
}
