#include "case.h"

struct Descriptor {
    int fd = dup(1);
    NOINLINE ~Descriptor() { close(fd); }
};

struct Daemon {
    static Descriptor lock_file;
};
Descriptor Daemon::lock_file;
