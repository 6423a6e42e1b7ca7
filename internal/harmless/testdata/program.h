// What the test programs share.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void discard(void *value) { (void)value; }

// Runs into probes.
static inline void touch_probes(void) {
  pthread_key_t key;
  assert(pthread_key_create(&key, discard) == 0);
  pthread_key_delete(key);
}

static inline pthread_t start(void *(*routine)(void *)) {
  pthread_t thread;
  assert(pthread_create(&thread, NULL, routine, NULL) == 0);
  return thread;
}

static inline int reap(pid_t child) {
  int status;
  assert(waitpid(child, &status, 0) == child);
  return status;
}

static inline int blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  return sigismember(&mask, signal);
}

static inline void change_mask(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(how, &set, NULL);
}

// Waits until a process's main thread is in the state that ps shows as the letter given.
static inline void await_state(pid_t pid, char state) {
  char path[64], text[512];
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  for (;; usleep(1000)) {
    int fd = open(path, O_RDONLY);
    ssize_t n = read(fd, text, sizeof text - 1);
    close(fd);
    assert(n > 0);
    text[n] = 0;
    if (strrchr(text, ')')[2] == state) return;
  }
}

static inline void say(const char *line) {
  puts(line);
  fflush(stdout);
}

static inline void await_end_of_input(void) {
  while (getchar() != EOF) {
  }
}

// own_breakpoint raises the SIGTRAP of a breakpoint. On arm64 a handler has to step over it, with pass_breakpoint.
#ifdef __aarch64__
#define own_breakpoint() __asm__ volatile("brk 0")
#define pass_breakpoint(info, context) (((ucontext_t *)(context))->uc_mcontext.pc += (info)->si_code > 0 ? 4 : 0)
#else
#define own_breakpoint() __asm__ volatile("int3")
#define pass_breakpoint(info, context)
#endif
