// An ignored signal does not interrupt epoll_wait, and a handled one does.
#include "../program.h"

#include <sys/epoll.h>

static void caught(int signal) {}

static void wait_through(int signal) {
  int ends[2], epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  assert(pipe(ends) == 0);
  epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    await_state(parent, 'S');
    kill(parent, signal);
    usleep(20000);
    await_state(parent, 'S');
    _exit(write(ends[1], "", 1) != 1);
  }
  int n = epoll_wait(epoll, &event, 1, -1);
  printf("%d %s\n", n, n < 0 ? strerror(errno) : "");
  reap(child);
}

int main(void) {
  signal(SIGUSR1, SIG_IGN);
  signal(SIGUSR2, caught);
  wait_through(SIGCHLD);
  wait_through(SIGUSR1);
  wait_through(SIGUSR2);
}
