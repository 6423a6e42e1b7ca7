// subject MODE [ARG]: one behaviour a mode. The tests probe the functions marked PROBED, or look for them in stacks.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBED __attribute__((noipa, visibility("default")))
PROBED void mark(long a, long b) { __asm__ volatile("" ::"r"(a), "r"(b)); }
PROBED void describe(const char *text, long **chain) { __asm__ volatile("" ::"r"(text), "r"(chain) : "memory"); }

PROBED void enrol(void) { __asm__ volatile(""); }
PROBED void enrolled(void) { __asm__ volatile(""); }

long global = 1234;
sem_t ping, pong;
static char *self, *arg;
static long n;

static pthread_t spawn(void *(*routine)(void *)) {
  pthread_t thread;
  pthread_attr_t attr;
  pthread_attr_init(&attr);
  pthread_attr_setstacksize(&attr, 128 << 10);
  if (pthread_create(&thread, &attr, routine, NULL)) abort();
  return thread;
}

static void run(void *(*routine)(void *)) { pthread_join(spawn(routine), NULL); }

static void *nothing(void *unused) { return unused; }

// Only the first threads of a process are ptraced from their start.
static void outlast_tracing(void) {
  for (int i = 0; i < 300; i++) run(nothing);
}

// The test writes a byte when it wants the program to go on.
static void await_test(void) {
  char byte;
  if (read(0, &byte, 1) < 0) abort();
}

static void *marks(void *unused) {
  for (long i = 0; i < n; i++) mark(i, (long)pthread_self());
  return unused;
}

static void *named(void *unused) {
  pthread_setname_np(pthread_self(), "worker");
  mark(1, (long)pthread_self());
  return unused;
}

PROBED void *idle(void *unused) {
  sem_post(&pong);
  for (;;) sem_wait(&ping);
  return unused;
}

static void idlers(void) {
  for (long i = 0; i < n; i++) spawn(idle);
  for (long i = 0; i < n; i++) sem_wait(&pong);
}

PROBED void *fault(void *unused) {
  *(volatile int *)(global + 2) = 0;
  return unused;
}

static void *leave(void *unused) { syscall(SYS_exit_group, 3); return unused; }
static void to_abort(int signal) { abort(); }
static void ignore(int signal) { write(1, "signal\n", 7); }
static void *become(void *unused) { execl(self, self, "late", NULL); abort(); }
static void *late(void *unused) { await_test(); mark(5, 0); return unused; }

static void *forks(void *unused) {
  if (fork() == 0) { late(NULL); _exit(4); }
  wait(NULL);
  return unused;
}

static void *rally(void *unused) {
  for (long i = 0; i < n; i++) { sem_wait(&ping); sem_post(&pong); }
  return unused;
}

// Wakes the main thread once that sleeps.
static void *waking(void *unused) {
  char text[512] = "";
  for (; !strstr(text, ") S "); usleep(1000)) {
    FILE *stat = fopen("/proc/self/stat", "r");
    if (!fgets(text, sizeof text, stat)) abort();
    fclose(stat);
  }
  return idle(unused);
}

static void *enrols(void *unused) { enrol(), enrolled(); return unused; }

static pthread_t first;
static void *survivor(void *unused) {
  pthread_join(first, NULL);
  mark(1, 0);
  if (arg) dlopen(arg, RTLD_NOW);
  await_test();
  mark(2, 0);
  return unused;
}

int main(int argc, char **argv) {
  self = argv[0], arg = argv[2], n = arg ? atol(arg) : 0;
  sem_init(&ping, 0, 0), sem_init(&pong, 0, 0);
#define MODE(name) if (!strcmp(argv[1], name))
  MODE("values") {
    long *pointer = &global;
    describe("early", &pointer);
    mark(-1, 42);
    describe("some text", &pointer);
    describe(NULL, NULL);
    run(named);
    return 7;
  }
  MODE("enrol") enrols(NULL);
  MODE("thread-enrol") outlast_tracing(), run(enrols);
  MODE("hot") {
    marks(NULL);
    while (*(volatile unsigned char *)mark == 0xcc) usleep(1000);
    if (fork() == 0) marks(NULL), describe("child", NULL), _exit(0);
    wait(NULL);
    describe("parent", NULL);
  }
  MODE("woken") {
    spawn(waking);
    sem_wait(&pong);
    mark(0, 0);
    await_test();
  }
  MODE("marks") marks(NULL);
  MODE("flood") run(marks);
  MODE("churn") for (long i = 0; i < n; i++) run(named);
  MODE("fault") idlers(), run(fault);
  MODE("handled") signal(SIGSEGV, to_abort), run(fault);
  MODE("leave") idlers(), run(leave);
  MODE("exit") idlers();
  MODE("hang") idlers(), mark(0, 0), late(NULL);
  MODE("late") late(NULL);
  MODE("lull") late(NULL), await_test();
  MODE("become") outlast_tracing(), idlers(), run(become);
  MODE("thread-fork") outlast_tracing(), run(forks);
  MODE("fork") {
    if (fork() == 0) { mark(1, 0); execl(self, self, "marks", "2", NULL); }
    wait(NULL);
    if (vfork() == 0) { execl(self, self, "marks", "3", NULL); _exit(1); }
    wait(NULL);
  }
  MODE("daemon") if (fork() == 0) { late(NULL); puts("alive"); }
  MODE("quit") first = pthread_self(), spawn(survivor), pthread_exit(NULL);
  MODE("rally") {
    pthread_t thread = spawn(rally);
    for (long i = 0; i < n; i++) sem_post(&ping), sem_wait(&pong);
    pthread_join(thread, NULL);
  }
  MODE("handlers") signal(SIGURG, ignore), signal(SIGWINCH, ignore), signal(SIGCHLD, ignore), dlopen(arg, RTLD_NOW);
  MODE("dlopen") for (int i = 0; i < 3; i++) dlclose(i == 2 ? dlmopen(LM_ID_NEWLM, arg, RTLD_NOW) : dlopen(arg, RTLD_NOW));
  return 0;
}
