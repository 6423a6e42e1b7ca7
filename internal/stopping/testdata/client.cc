#include <cstring>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

extern "C" {
void store_init(), store_shutdown(), *row_new(), row_close(void *), index_close(void *), worker_stop(pthread_t *);
int store_is_closed();
}

namespace app {
__attribute__((noinline)) void wind_down(int ms) {
  usleep(ms * 1000);
  asm volatile("");
}
} // namespace app

static void *idle(void *) {
  for (;;) pause();
}

int main(int argc, char **argv) {
  store_init();
  if (!strcmp(argv[argc - 1], "hang")) {
    pthread_t worker;
    pthread_create(&worker, nullptr, idle, nullptr);
    worker_stop(&worker);
  }
  for (int i = 0; i < 1000; i++) row_close(row_new());
  try {
    index_close(nullptr);
  } catch (const std::invalid_argument &) {
  }
  usleep(100000);
  app::wind_down(argc * 10);
  store_shutdown();
  return !store_is_closed();
}
