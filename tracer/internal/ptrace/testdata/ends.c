// Ends in the way that its argument names, with a second thread asleep.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t started;
static _Atomic int finished;

__attribute__((noinline)) void site_mark(void) { __asm__ volatile(""); }

static void *sleeper(void *unused) {
  pthread_setname_np(pthread_self(), "sleeper");
  pthread_barrier_wait(&started);
  for (;;) pause();
}

static void *marker(void *unused) {
  site_mark();
  finished = 1;
  return unused;
}

static void give_up(int signal) { abort(); }

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_barrier_init(&started, NULL, 2);
  pthread_create(&thread, NULL, sleeper, NULL);
  pthread_barrier_wait(&started);
  const char *how = argv[1];
  if (!strcmp(how, "caught")) signal(SIGSEGV, give_up);
  if (!strcmp(how, "caught") || !strcmp(how, "fault")) *(volatile int *)0x123 = 0;
  if (!strcmp(how, "kill")) raise(SIGKILL);
  if (!strcmp(how, "term")) raise(SIGTERM);
  if (!strcmp(how, "exec")) execl(argv[0], argv[0], "group", NULL);
  if (!strcmp(how, "sleep")) nanosleep(&(struct timespec){0, 200000000}, NULL);
  if (!strcmp(how, "hold")) {
    pthread_create(&thread, NULL, marker, NULL);
    usleep(100000);
    site_mark();
    syscall(SYS_exit_group, finished);
  }
  syscall(SYS_exit_group, 0);
}
