/* A server with two workers, the second of which has one of its own. Each of the four prints its pid when it is ready.
 * At the end of standard input all exit, and the youngest crashes in an exit handler.
 * With the argument "daemon" it forks away first, and SIGTERM takes the place of the end of input. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int *volatile counter;

static void flush_counters(void) { ++*counter; }

static void serve(void) {
  char c;
  alarm(100);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  printf("pid %d\n", getpid());
  fflush(stdout);
  while (read(0, &c, 1) > 0) {
  }
  while (wait(NULL) > 0) {
  }
}

static int daemon_main(void) {
  sigset_t stop;
  int signal;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, NULL);
  pid_t parent = getpid();
  if (fork() != 0) return 0;
  setsid();
  alarm(100);
  atexit(flush_counters);
  while (getppid() == parent) usleep(1000);
  printf("pid %d\n", getpid());
  fflush(stdout);
  return sigwait(&stop, &signal);
}

int main(int argc, char **argv) {
  if (argc > 1) return daemon_main();
  if (fork() == 0) {
    serve();
    return 0;
  }
  if (fork() == 0) {
    if (fork() == 0) atexit(flush_counters);
    serve();
    return 0;
  }
  serve();
  puts("intact");
  return 0;
}
