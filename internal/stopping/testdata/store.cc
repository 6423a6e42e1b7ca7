// A library whose functions end in each of the ways that a function can.
#include <cstdlib>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

static void *volatile table;

extern "C" {
void store_init() { table = malloc(64); }

void store_shutdown() {
  usleep(50000);
  free(table);
  table = nullptr;
}

void *row_new() { return malloc(32); }
void row_close(void *row) { free(row); }

void index_close(void *index) {
  if (!index) throw std::invalid_argument("no index");
}

int store_is_closed() { return !table; }
void worker_stop(pthread_t *worker) { pthread_join(*worker, nullptr); }
}
