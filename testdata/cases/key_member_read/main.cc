#include "case.h"

#include <thread>

template <class T> class PerThread {
  public:
    PerThread() {
        pthread_key_create(&key_, [](void *value) { delete static_cast<T *>(value); });
    }
    T *get() const { return static_cast<T *>(pthread_getspecific(key_)); }
    void set(T *value) { pthread_setspecific(key_, value); }

  private:
    const char *label_ = "per-thread";
    pthread_key_t key_;
};

struct Tracer {
    int depth = 0;
    ~Tracer();
};
PerThread<Tracer> tracers;

NOINLINE Tracer::~Tracer() {
#ifdef FIXED
    printf("depth %d\n", depth);
#else
    printf("depth %d\n", tracers.get()->depth);
#endif
}

int main() {
    std::thread([] { tracers.set(new Tracer); }).join();
}
