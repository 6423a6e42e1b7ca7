// Starts threads that never end, for as long as it lives.
#include <pthread.h>
#include <unistd.h>

static void *park(void *unused) {
  for (;;) pause();
  return unused;
}

int main(void) {
  pthread_attr_t attr;
  pthread_attr_init(&attr);
  pthread_attr_setstacksize(&attr, 64 * 1024);
  for (int i = 0; i < 2000; i++) {
    pthread_t thread;
    pthread_create(&thread, &attr, park, NULL);
    usleep(200);
  }
  park(NULL);
}
