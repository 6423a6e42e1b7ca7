// Habits of C hosts. Each must print and end the same on the runtime's workers (-DWITH_RUNTIME) as on bare pthreads.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_RUNTIME
#include <ortrace_rt.h>
static int on_worker(int (*task)(void *)) {
  ortrace_pool pool;
  return ortrace_pool_create(NULL, &pool) || ortrace_pool_submit(pool, task, NULL, NULL) || ortrace_pool_close(pool);
}
#else
static void *call(void *task) { return (void *)(long)((int (*)(void *))task)(NULL); }
static int on_worker(int (*task)(void *)) {
  pthread_t thread;
  return pthread_create(&thread, NULL, call, task) || pthread_join(thread, NULL);
}
#endif

static __thread const char *place = "elsewhere\n";
static void say_where(int number) { _exit(write(1, place, strlen(place)) > 0 ? number : 0); }

static int greet(void *unused) { return puts("task ran") < 0 || unused; }
static int crash(void *null) { return place = "in the task\n", *(volatile int *)null; }
static int give_up(void *unused) { return unused ? 0 : (abort(), 0); }
static int leave(void *unused) { return unused ? 0 : (exit(3), 0); }
static int break_pipe(void *unused) {
  int ends[2];
  return unused || pipe(ends) || close(ends[0]) || write(ends[1], "", 1);
}

// Prints the thread's signal mask, the process's handlers, the lowest free descriptor and the limit on files.
static int describe(void *unused) {
  struct rlimit limit;
  FILE *status = fopen("/proc/thread-self/status", "r");
  for (char line[256]; fgets(line, sizeof line, status);) {
    if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6) || !strncmp(line, "SigCgt", 6)) fputs(line, stdout);
  }
  getrlimit(RLIMIT_NOFILE, &limit);
  printf("descriptor %d of %lu\n", fileno(status), (unsigned long)limit.rlim_cur);
  return fclose(status) || unused;
}

static int stop_by_signalfd(void) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, NULL);
  int fd = signalfd(-1, &stop, 0);
  kill(getpid(), SIGTERM);
  struct signalfd_siginfo info;
  return on_worker(describe) || read(fd, &info, sizeof info) != sizeof info;
}

// A daemon is the child of a child.
static int prefork(int generations) {
  if (!generations) return on_worker(greet);
  fflush(stdout);
  if (fork() == 0) exit(prefork(generations - 1));
  int status;
  return wait(&status) < 0 || status || on_worker(greet);
}

int main(int argc, char **argv) {
  const char *habit = argv[argc - 1];
  if (!strcmp(habit, "loaded")) return system("grep Threads /proc/$PPID/status");
  if (!strcmp(habit, "untouched")) return describe(NULL) || on_worker(describe) || describe(NULL);
  if (!strcmp(habit, "signalfd")) return stop_by_signalfd();
  if (!strcmp(habit, "prefork")) return prefork(1);
  if (!strcmp(habit, "daemon")) return on_worker(greet) || prefork(2);
  if (!strcmp(habit, "crash")) return on_worker(crash);
  if (!strcmp(habit, "crash-handler")) return signal(SIGSEGV, say_where), on_worker(crash);
  if (!strcmp(habit, "abort")) return on_worker(give_up);
  if (!strcmp(habit, "broken-pipe")) return signal(SIGPIPE, SIG_DFL), on_worker(break_pipe);
  if (!strcmp(habit, "task-exits")) return on_worker(leave);
  if (!strcmp(habit, "main-exits")) on_worker(greet), pthread_exit(NULL);
  return 2;
}
