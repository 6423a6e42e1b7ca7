// Exceptions and pthread_exit unwind, inside destructors too, and a backtrace passes through a probed call.
#include "../program.h"

#include <execinfo.h>

#include <stdexcept>

struct Thrower {
  const char *name;
  ~Thrower() {
    try {
      throw std::runtime_error(name);
    } catch (const std::exception &e) {
      void *frames[32];
      printf("%s at depth %d\n", e.what(), backtrace(frames, 32));
    }
  }
};

static Thrower global{"global"};

static void *worker(void *) {
  thread_local Thrower local{"thread_local"};
  Thrower automatic{"automatic"};
  pthread_exit(nullptr);
}

int main() { pthread_join(start(worker), nullptr); }
