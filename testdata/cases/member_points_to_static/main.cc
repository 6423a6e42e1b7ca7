#include "case.h"

#include <memory>

struct Sink {
    virtual void put(const char *text) { puts(text); }
    virtual ~Sink() = default;
};

struct Log {
    std::unique_ptr<Sink> sink = std::make_unique<Sink>();
    NOINLINE void write(const char *text) { sink->put(text); }
    NOINLINE ~Log() { sink.reset(); asm volatile("" ::: "memory"); }
};

NOINLINE static Log *open_log() {
    static Log audit_log;
    return &audit_log;
}

struct Session {
    long id = 1;
    Log *log = nullptr;
#ifdef FIXED
    Session() { open_log(); }
#endif
    NOINLINE ~Session() { log->write("bye"); }
};
static Session session;

int main() { session.log = open_log(); }
