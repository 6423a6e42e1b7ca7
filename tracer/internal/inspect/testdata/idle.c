// idle: builds up state in libc, prints what it is, and waits for its input to end.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SAY(name, value) printf("%s %lu\n", name, (unsigned long)(value))

extern int __cxa_atexit(void (*)(void *), void *, void *);
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
extern void *__dso_handle;

static __thread long local = 1;
static pthread_key_t key;
static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t owner;
static sem_t ready;
static volatile int sum;
static char objects[40];

static void destroy(void *object) { sum += 1; }
static void handler(void) { sum += 2; }

static void *own(void *arg) {
  pthread_mutex_lock(&mutex);
  pthread_rwlock_wrlock(&rwlock);
  pthread_setspecific(key, arg);
#if __GLIBC_MINOR__ >= 18
  __cxa_thread_atexit_impl(destroy, &objects[0], &__dso_handle);
  __cxa_thread_atexit_impl(destroy, &objects[1], &__dso_handle);
  SAY("locals", 2);
#endif
  SAY("owner_tid", syscall(SYS_gettid));
  SAY("local", &local);
  sem_post(&ready);
  for (;;) pause();
}

static void *wait_for(void *what) {
  SAY(what, syscall(SYS_gettid));
  sem_post(&ready);
  switch (*(char *)what) {
    case 'm': pthread_mutex_lock(&mutex); break;
    case 'r': pthread_rwlock_rdlock(&rwlock); break;
    case 'j': pthread_join(owner, NULL); break;
    case 's': for (;;) pause();
  }
  return NULL;
}

static void aborted(int signal) {
  char c;
  if (write(1, "ready 1\n", 8) == 8) while (read(0, &c, 1) > 0) {}
  _exit(0);
}

int main(void) {
  pthread_key_t deleted, plain;
  for (int i = 0; i < 40; i++) pthread_key_create(&plain, NULL);
  pthread_key_create(&key, destroy);
  pthread_key_create(&deleted, destroy);
  pthread_key_delete(deleted);
  atexit(handler);
  for (int i = 0; i < 40; i++) __cxa_atexit(destroy, &objects[i], &__dso_handle);

  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&mutex, &kind);
  sem_init(&ready, 0, 0);
  pthread_create(&owner, NULL, own, objects);
  sem_wait(&ready);
  char *waits[] = {"mutex_waiter", "reader", "joiner", "sleeper"};
  pthread_t thread;
  for (int i = 0; i < 4; i++) {
    pthread_create(&thread, NULL, wait_for, waits[i]);
    sem_wait(&ready);
  }
  pthread_detach(thread);

  SAY("owner", owner);
  SAY("own", own);
  SAY("objects", objects);
  SAY("destroy", destroy);
  SAY("handler", handler);
  SAY("key", key);
  SAY("plain", plain);
  SAY("deleted", deleted);
  SAY("semaphore", &ready);
#ifdef __GLIBC__
  SAY("minor", __GLIBC_MINOR__);
#endif
  fflush(stdout);
  signal(SIGABRT, aborted);
  assert(sum == 42);
}
