#include "case.h"

class Metrics {
  public:
    NOINLINE static void create() {
        instance_ = new Metrics;
#ifndef FIXED
        atexit(destroy);
#endif
    }
    static Metrics &get() { return *instance_; }
    NOINLINE long add(long n) { return total_ += n; }

  private:
    NOINLINE static void destroy() {
        delete instance_;
        instance_ = nullptr;
    }
    static Metrics *instance_;
    long total_ = 0;
};
Metrics *Metrics::instance_;

struct Uploader {
    long sent = 7;
    NOINLINE ~Uploader() { printf("%ld sent\n", Metrics::get().add(sent)); }
};
Uploader uploader;

int main() {
    Metrics::create();
    Metrics::get().add(1);
}
