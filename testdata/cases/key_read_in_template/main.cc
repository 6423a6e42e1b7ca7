#include "case.h"

#include <thread>

template <class T> struct ThreadSlot {
    long uses = 0;
    pthread_key_t key;
    ThreadSlot() { pthread_key_create(&key, destroy); }
    static ThreadSlot &instance() {
        static ThreadSlot *slot = new ThreadSlot;
        return *slot;
    }
    T *get() { return static_cast<T *>(pthread_getspecific(key)); }
    static void destroy(void *value) {
#ifndef FIXED
        instance().get()->close();
#endif
        delete static_cast<T *>(value);
    }
};

struct Connection {
    int fd = 0;
    NOINLINE void close() { printf("%d\n", fd); }
};

NOINLINE static void serve() { pthread_setspecific(ThreadSlot<Connection>::instance().key, new Connection); }

int main() { std::thread(serve).join(); }
