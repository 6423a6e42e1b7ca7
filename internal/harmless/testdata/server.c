// server [daemon]: starts and joins threads until the end of its input, then checks its own counts.
#include "program.h"

#include <sys/epoll.h>
#include <sys/prctl.h>

static pthread_key_t key;
static _Atomic long started, destroyed, trapped;
static _Atomic int done;

static void count(void *value) { destroyed++; }
static void caught(int signal) { trapped++; }

static void *worker(void *unused) {
  pthread_setspecific(key, &key);
  return unused;
}

static void *churn(void *block) {
  sigset_t all;
  sigfillset(&all);
  if (block) pthread_sigmask(SIG_SETMASK, &all, NULL);
  for (; !done; started++) pthread_join(start(worker), NULL);
  return NULL;
}

int main(int argc, char **argv) {
  int detached[2];
  assert(pipe(detached) == 0);
  if (argc > 1 && fork() != 0) return read(detached[0], &(char){0}, 1) != 1;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  signal(SIGTRAP, caught);
  pthread_key_create(&key, count);
  pthread_t plain = start(churn), blocking;
  pthread_create(&blocking, NULL, churn, &key);
  say("ready");
  assert(write(detached[1], "", 1) == 1);

  // This call is not restarted after a stop, unless the tracer sees to it.
  int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
  assert(epoll_wait(epoll, &event, 1, -1) == 1);
  done = 1;
  pthread_join(plain, NULL);
  pthread_join(blocking, NULL);
  raise(SIGTRAP);
  say(started > 0 && started == destroyed && trapped == 1 ? "intact" : "damaged");
}
