#include "case.h"

struct Logger {
    volatile bool closed = false;
    char *prefix = strdup("app");
    NOINLINE ~Logger() {
        closed = true;
        free(prefix);
    }
};

NOINLINE static void log_line(const char *line) {
    static Logger logger;
    if (!logger.closed)
        printf("%s: %s\n", logger.prefix, line);
}

struct Service {
    NOINLINE ~Service() { log_line("stopping"); }
};
Service service;

int main() { log_line("running"); }
