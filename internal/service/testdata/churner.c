/* churner LEAKY TIDY PAUSE_US
 *
 * Prints "ready" and waits for a line. Then one thread gives the key of the library LEAKY a value, and the program
 * churns threads, children and loads of TIDY until its input ends. It prints its totals, unloads LEAKY, and lets
 * that thread exit into the key's destructor, which is gone. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS_A_ROUND = 8 };

static sem_t used, retire;
static pthread_key_t scratch;

static void *veteran(void *library) {
  ((void (*)(void))dlsym(library, "use_cache"))();
  sem_post(&used);
  while (sem_wait(&retire) != 0) {
  }
  return NULL;
}

static void *request(void *unused) {
  pthread_setspecific(scratch, malloc(8));
  return unused;
}

static void churn(const char *tidy, long round) {
  pthread_t threads[THREADS_A_ROUND];
  for (int i = 0; i < THREADS_A_ROUND; i++) pthread_create(&threads[i], NULL, request, NULL);
  for (int i = 0; i < THREADS_A_ROUND; i++) pthread_join(threads[i], NULL);
  void *library = dlopen(tidy, RTLD_NOW);
  if (!library) abort();
  pid_t child = fork();
  if (child == 0) {
    if (round % 16 == 0) execl("/bin/true", "true", NULL);
    _exit(0);
  }
  waitpid(child, NULL, 0);
  dlclose(library);
}

int main(int argc, char **argv) {
  char c;
  if (argc != 4) return 2;
  alarm(1200);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  puts("ready");
  fflush(stdout);
  if (read(0, &c, 1) != 1) return 2;

  sem_init(&used, 0, 0);
  sem_init(&retire, 0, 0);
  pthread_key_create(&scratch, free);
  pthread_t first;
  void *leaky = dlopen(argv[1], RTLD_NOW);
  if (!leaky) return 2;
  pthread_create(&first, NULL, veteran, leaky);
  while (sem_wait(&used) != 0) {
  }

  long rounds = 0;
  for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 0) <= 0; usleep(atoi(argv[3]))) churn(argv[2], rounds++);
  printf("processes %ld threads %ld\n", 1 + rounds, 2 + rounds * (THREADS_A_ROUND + 1));
  fflush(stdout);
  dlclose(leaky);
  sem_post(&retire);
  pthread_join(first, NULL);
  return 0;
}
