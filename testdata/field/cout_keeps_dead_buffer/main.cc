#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>

// Its buffer takes the place of main's frame, whatever the processor and the loader would have left there.
static void sign_off() {
    char line[4096] = "done\n";
    std::fputs(line, stderr);
}

int main() {
    std::atexit(sign_off);
    std::ofstream log("/dev/null");
    [[maybe_unused]] auto *original = std::cout.rdbuf(log.rdbuf());
    std::cout << "started\n";
#ifdef FIXED
    std::cout.rdbuf(original);
#endif
}
