// tour HOW: does once each thing that ortrace records, and ends by HOW: return,
// quick_exit or pthread_exit. It prints which optional parts its libc has.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if __has_include(<threads.h>)
#include <threads.h>
#define HAS_C11 1
#endif

extern int __cxa_atexit(void (*)(void *), void *, void *);
extern void *__dso_handle;
#if defined(FALLBACK)
extern int __cxa_thread_atexit(void (*)(void *), void *, void *);
#define REGISTER_LOCAL __cxa_thread_atexit
#elif __GLIBC_MINOR__ >= 18
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
#define REGISTER_LOCAL __cxa_thread_atexit_impl
#endif

// Each destructor adds a number of its own, so that no two have the same code.
static volatile int sum;
static pthread_key_t near_key, far_key, again_key;
static long near_value, far_value, again_value, local_object, cxa_object, on_exit_object;
static sem_t started;

static void tour_near(void *value) { sum += 1; }
static void tour_far(void *value) { sum += 2; }
static void tour_again(void *value) {
  static int rounds;
  if (++rounds < 3) pthread_setspecific(again_key, value);
}
static void tour_local(void *object) { sum += 3; }
static void tour_atexit(void) { sum += 4; }
static void tour_cxa(void *object) { sum += 5; }
static void tour_on_exit(int status, void *object) { sum += 6; }
static void tour_quick(void) { sum += 7; }
static void tour_tss(void *value) { sum += 8; }
__attribute__((destructor)) static void tour_fini(void) { sum += 9; }

static void *tour_keys(void *unused) {
  pthread_setspecific(near_key, &near_value);
  pthread_setspecific(far_key, &far_value);
  pthread_setspecific(again_key, &again_value);
#ifdef REGISTER_LOCAL
  REGISTER_LOCAL(tour_local, &local_object, &__dso_handle);
#endif
  return NULL;
}

static void *tour_quits(void *unused) { pthread_exit(NULL); }

static void *tour_waits(void *unused) {
  sem_post(&started);
  for (;;) pause();
}

static void *tour_detached(void *unused) {
  sem_post(&started);
  return NULL;
}

static void *tour_never(void *unused) { return &sum + 1 == unused ? NULL : unused; }

#ifdef HAS_C11
static int tour_c11(void *key) { return tss_set(*(tss_t *)key, &near_value); }
#endif

int main(int argc, char **argv) {
  // The fillers push far_key out of the block of values that glibc keeps in the thread.
  pthread_key_t fillers[32];
  pthread_key_create(&near_key, tour_near);
  pthread_key_create(&again_key, tour_again);
  for (int i = 0; i < 32; i++) pthread_key_create(&fillers[i], NULL);
  pthread_key_create(&far_key, tour_far);
  for (int i = 0; i < 32; i++) pthread_key_delete(fillers[i]);
  printf("near=%d again=%d far=%d deleted=%d\n", (int)near_key, (int)again_key, (int)far_key, (int)fillers[0]);

  pthread_t thread;
  sem_init(&started, 0, 0);
  pthread_create(&thread, NULL, tour_keys, NULL);
  pthread_join(thread, NULL);

  struct timespec late = {time(NULL) + 1000, 0};
  pthread_create(&thread, NULL, tour_quits, NULL);
  pthread_timedjoin_np(thread, NULL, &late);

  pthread_create(&thread, NULL, tour_waits, NULL);
  sem_wait(&started);
  pthread_cancel(thread);
  pthread_join(thread, NULL);

  pthread_attr_t attr;
  pthread_attr_init(&attr);
  pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
  pthread_create(&thread, &attr, tour_detached, NULL);
  sem_wait(&started);

  // No address space has room for this stack.
  pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_JOINABLE);
  pthread_attr_setstacksize(&attr, sizeof(long) == 4 ? 0xf0000000ul : (size_t)-1 / 8);
  printf("error=%d\n", pthread_create(&thread, &attr, tour_never, NULL));

#ifdef REGISTER_LOCAL
  puts("has local");
#endif
#ifdef HAS_C11
  puts("has c11");
  tss_t tss;
  thrd_t c11;
  tss_create(&tss, tour_tss);
  thrd_create(&c11, tour_c11, &tss);
  thrd_join(c11, NULL);
#endif
#ifdef __GLIBC__
  puts("has on_exit");
  on_exit(tour_on_exit, &on_exit_object);
#endif
  atexit(tour_atexit);
  __cxa_atexit(tour_cxa, &cxa_object, &__dso_handle);
  at_quick_exit(tour_quick);
  fflush(stdout);

  if (strcmp(argv[1], "quick_exit") == 0) quick_exit(0);
  if (strcmp(argv[1], "pthread_exit") == 0) {
    pthread_setspecific(near_key, &near_value);
    pthread_exit(NULL);
  }
  return 0;
}
