#include <thread>

static volatile int ticks;
static void tick() { ticks = 1; }

int main() { std::thread(tick).join(); }
