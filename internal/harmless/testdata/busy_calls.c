// Makes calls that a stop would cut short: brief waits, and transfers that keep the kernel busy.
#include "program.h"

#include <sys/epoll.h>
#include <sys/random.h>
#include <time.h>

enum { BIG = 4 << 20, ROUNDS = 100 };
static char buffer[BIG];
static int ends[2];

static long micros(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

static void *drain(void *unused) {
  static char room[1 << 16];
  while (read(ends[0], room, sizeof room) > 0) {
  }
  return NULL;
}

int main(void) {
  int zero = open("/dev/zero", O_RDONLY), poller = epoll_create(1);
  struct epoll_event event;
  pthread_t reader;
  assert(!pipe(ends) && !pthread_create(&reader, NULL, drain, NULL));
  for (int round = 0; round < ROUNDS; round++) {
    assert(read(zero, buffer, BIG) == BIG);
    assert(getrandom(buffer, BIG / 16, 0) == BIG / 16);
    assert(write(ends[1], buffer, BIG / 4) == BIG / 4);
    long start = micros();
    assert(epoll_wait(poller, &event, 1, 1) == 0 && micros() - start >= 1000);
  }
  close(ends[1]);
  return pthread_join(reader, NULL);
}
