// A destructor is slow, in the way that the first argument names.
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

#define OWN_FRAME __attribute__((noinline, noclone))
#define INLINE inline __attribute__((always_inline))

static std::string mode;
static volatile unsigned long sink;

static INLINE long millis(clockid_t clock) {
  timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

static INLINE void spend(long ms) {
  if (mode == "compute" || mode == "run") {
    for (long end = millis(CLOCK_THREAD_CPUTIME_ID) + ms; millis(CLOCK_THREAD_CPUTIME_ID) < end;)
      for (int i = 0; i < 50000; i++) sink = sink + i;
  } else {
    // Some of the time goes in one sleep and the rest in many.
    long end = millis(CLOCK_MONOTONIC) + ms;
    usleep(ms * 500);
    while (millis(CLOCK_MONOTONIC) < end) usleep(500);
  }
  sink = 0;
}

OWN_FRAME void write_index() { spend(300); }

OWN_FRAME void close_files() { spend(100); }

static std::mutex lock;
static std::condition_variable changed;
static bool stopping, flushed;

OWN_FRAME void flush() {
  pthread_setname_np(pthread_self(), "flusher");
  std::unique_lock<std::mutex> held(lock);
  changed.wait(held, [] { return stopping; });
  held.unlock();
  write_index();
  held.lock();
  flushed = true;
  changed.notify_all();
}

struct Database {
  std::thread flusher;
  ~Database();
} database;

Database::~Database() {
  if (mode == "compute" || mode == "sleep" || mode == "undumpable") {
    write_index();
    close_files();
  } else if (mode == "crash") {
    write_index();
    abort();
  } else if (mode == "child") {
    pid_t child = fork();
    if (child == 0) {
      write_index();
      _exit(0);
    }
    waitpid(child, nullptr, 0);
  } else if (flusher.joinable()) {
    std::unique_lock<std::mutex> held(lock);
    stopping = true;
    changed.notify_all();
    if (mode == "condition") changed.wait(held, [] { return flushed; });
    held.unlock();
    flusher.join();
  }
  sink = 0;
}

struct Session {
  ~Session() {
    write_index();
    close_files();
  }
};

int main(int, char **argv) {
  mode = argv[1];
  if (mode == "join" || mode == "condition" || mode == "crash") database.flusher = std::thread(flush);
  if (mode == "undumpable") prctl(PR_SET_DUMPABLE, 0);
  if (mode == "thread") std::thread([] { thread_local Session session; }).join();
  if (mode == "run") close_files();
  return 0;
}
