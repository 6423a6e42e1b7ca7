// A process ends while its other threads start threads and hit probes.
#include "../program.h"

static void *touch(void *unused) {
  touch_probes();
  return unused;
}

static void *churn(void *unused) {
  for (pthread_t thread;;)
    if (pthread_create(&thread, NULL, touch, NULL) == 0) pthread_join(thread, NULL);
}

int main(void) {
  for (int i = 0; i < 24; i++) {
    pid_t child = fork();
    if (child == 0) {
      for (int j = 0; j < 3; j++) start(churn);
      usleep(i * 100);
      if (i % 4 == 0) _exit(2);
      if (i % 4 == 1) raise(SIGKILL);
      if (i % 4 == 2) raise(SIGTERM);
      execl("/bin/true", "true", NULL);
    }
    printf("%#x\n", reap(child));
    fflush(stdout);
  }
}
