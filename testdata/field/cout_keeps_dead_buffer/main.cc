#include <fstream>
#include <iostream>

int main() {
    std::ofstream log("/dev/null");
    [[maybe_unused]] auto *original = std::cout.rdbuf(log.rdbuf());
    std::cout << "started\n";
#ifdef FIXED
    std::cout.rdbuf(original);
#endif
}
