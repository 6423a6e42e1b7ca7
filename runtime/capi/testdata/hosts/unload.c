// Loads and unloads a plugin many times. Of the threads that used its key, one is the main thread, one exits after
// the unloading, and one is in the key's destructor as the unloading begins. Usage: unload PLUGIN TIMES
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "check.h"

static void (*use)(void (*)(void));
static sem_t ready, unloaded;
static atomic_int destroyed;

static void count(void) { destroyed++; }

static void count_slowly(void) {
  sem_post(&ready);
  usleep(200);
  destroyed++;
}

static void *outlive(void *unused) {
  use(count);
  sem_post(&ready);
  sem_wait(&unloaded);
  return unused;
}

// At this priority, the thread loses the processor as soon as it wakes the one that is waiting to unload.
static void *exit_early(void *unused) {
  use(count_slowly);
  pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
  return unused;
}

static void cycle(const char *path) {
  pthread_t threads[2];
  void *plugin = dlopen(path, RTLD_NOW);
  CHECK(plugin);
  use = dlsym(plugin, "plugin_use");
  use(count);
  destroyed = 0;
  CHECK(!pthread_create(&threads[0], NULL, outlive, NULL) && !sem_wait(&ready));
  CHECK(!pthread_create(&threads[1], NULL, exit_early, NULL) && !sem_wait(&ready));
  CHECK(dlclose(plugin) == 0 && destroyed == 3);
  sem_post(&unloaded);
  for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

struct usage {
  size_t heap, mappings, descriptor, key;
};

static struct usage measure(const char *plugin) {
  struct usage u = {.heap = mallinfo2().uordblks};
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; fgets(line, sizeof line, maps); u.mappings++) {
    CHECK(!strstr(line, plugin) && !strstr(line, "libortrace_rt"));
  }
  u.descriptor = fileno(maps);
  fclose(maps);
  pthread_key_t key;
  CHECK(!pthread_key_create(&key, NULL) && !pthread_key_delete(key));
  u.key = key;
  return u;
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  sem_init(&ready, 0, 0);
  sem_init(&unloaded, 0, 0);
  mallopt(M_ARENA_MAX, 1);
  // libc fills its caches of stacks and of small blocks first.
  int warm_up = atoi(argv[2]) / 50 + 1;
  for (int i = 0; i < warm_up; i++) cycle(argv[1]);
  struct usage before = measure(argv[1]);
  for (int i = warm_up; i < atoi(argv[2]); i++) cycle(argv[1]);
  struct usage after = measure(argv[1]);
  CHECK(after.mappings == before.mappings && after.descriptor == before.descriptor && after.key == before.key);
  CHECK(after.heap < before.heap + 16000); // the smallest leak takes 32 bytes a cycle

  // The fork handler has gone with the library.
  int status;
  if (fork() == 0) _exit(0);
  CHECK(wait(&status) > 0 && status == 0);
}
