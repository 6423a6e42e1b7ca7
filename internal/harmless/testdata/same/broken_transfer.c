// A transfer that is short for a reason of its own stays so, though an ignored signal comes with it.
#include "../program.h"

#include <sys/socket.h>

static char block[1 << 20];

static void caught(int signal) {}

static void write_until(const char *what, int signal) {
  int ends[2];
  assert(pipe(ends) == 0);
  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    await_state(parent, 'S');
    kill(parent, SIGWINCH);
    await_state(parent, 'S');
    if (signal) kill(parent, signal);
    if (signal) pause();
    _exit(0);
  }
  close(ends[0]);
  ssize_t n = write(ends[1], block, sizeof block);
  printf("%s: %s\n", what, n > 0 && n < sizeof block ? "short" : "not short");
  assert(child > 0);
  kill(child, SIGKILL), reap(child);
}

int main(void) {
  signal(SIGPIPE, SIG_IGN), signal(SIGUSR1, caught);
  write_until("the reader leaves", 0);
  write_until("a handler runs", SIGUSR1);

  int ends[2];
  assert(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  pid_t parent = getpid(), child = fork();
  if (child == 0) {
    for (int i = 0; i < 100; i++) send(ends[1], "ab", 2, 0), kill(parent, SIGWINCH);
    _exit(0);
  }
  int whole = 0;
  for (int i = 0; i < 100; i++) whole += recv(ends[0], block, 4, MSG_WAITALL) == 2;
  printf("%d datagrams\n", whole);
  reap(child);
}
