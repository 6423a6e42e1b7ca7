#include "case.h"

#include <string>

struct Logger {
    volatile bool open = true;
    std::string prefix = std::string(40, '>');
    ~Logger() { open = false; }
};

static Logger &logger() {
    static Logger instance;
    return instance;
}

struct Exporter {
    int *volatile sent = nullptr;
    NOINLINE ~Exporter() {
        if (logger().open) puts(logger().prefix.c_str());
        ++*sent;
    }
};
static Exporter exporter;

int main() {
#ifdef FIXED
    exporter.sent = new int(0);
#endif
    puts(logger().prefix.c_str());
}
