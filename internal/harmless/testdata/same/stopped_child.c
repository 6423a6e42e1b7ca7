// A parent sees its child stop and continue, and the child does not run in between.
#include "../program.h"

#include <sys/mman.h>

int main(void) {
  volatile int *ran = mmap(NULL, sizeof *ran, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pid_t child = fork();
  if (child == 0) {
    raise(SIGSTOP);
    *ran = 1;
    for (;;) pause();
  }
  int status;
  waitpid(child, &status, WUNTRACED);
  usleep(20000);
  printf("%#x %d\n", status, *ran);
  kill(child, SIGCONT);
  waitpid(child, &status, WCONTINUED);
  printf("%#x\n", status);
  kill(child, SIGTERM);
  printf("%#x\n", reap(child));
}
