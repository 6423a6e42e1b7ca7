#include <unistd.h>

#include <stdexcept>
#include <thread>

static std::thread background;

int main() {
    background = std::thread([] { pause(); });
    throw std::runtime_error("bad argument");
}
