// Prints what a program inherits, after it has run into probes.
#include "program.h"

#include <sys/resource.h>
#include <sys/stat.h>

int main(void) {
  touch_probes();
  for (int s = 1; s < NSIG; s++) {
    struct sigaction action = {0};
    sigaction(s, NULL, &action);
    if (action.sa_handler == SIG_IGN) printf("ignored %d\n", s);
    if (blocked(s)) printf("blocked %d\n", s);
  }
  for (int fd = 0; fd < 256; fd++)
    if (fcntl(fd, F_GETFD) >= 0) printf("fd %d flags %#x\n", fd, fcntl(fd, F_GETFL));
  struct rlimit limit;
  for (int r = 0; getrlimit(r, &limit) == 0; r++) printf("limit %d %ld %ld\n", r, (long)limit.rlim_cur, (long)limit.rlim_max);
  printf("umask %o\n", umask(0));
  unsigned long hash = 0;
  int variables = 0;
  for (; environ[variables]; variables++)
    for (char *c = environ[variables]; *c; c++) hash += *c * (c - environ[variables] + 1);
  printf("environment %d %lx\n", variables, hash);
  for (int c; (c = getchar()) != EOF;) putchar(c);
}
