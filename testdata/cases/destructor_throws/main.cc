#include "case.h"

#include <stdexcept>
#include <thread>

NOINLINE static void write_footer(int fd) {
    if (write(fd, "end\n", 4) < 0)
        throw std::runtime_error("cannot write the footer");
}

struct Report {
    std::thread formatter;
    int fd = -1;
    NOINLINE ~Report() {
        formatter.join();
        write_footer(fd);
    }
};
Report report;

int main() {
    report.formatter = std::thread([] {});
#ifdef FIXED
    report.fd = 1;
#endif
}
