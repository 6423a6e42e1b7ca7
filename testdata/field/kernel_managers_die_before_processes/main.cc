#include <memory>
#include <unordered_map>
#include <vector>

#include "case.h"

struct Timer;

struct TimerManager {
    std::unordered_map<int, Timer *> callbacks;
};

struct Timer {
    TimerManager &manager;
    int id;
    Timer(TimerManager &manager, int id) : manager(manager), id(id) { manager.callbacks[id] = this; }
    ~Timer() { manager.callbacks.erase(id); }
};

struct Process {
    std::vector<std::shared_ptr<Timer>> handles;
};

struct Kernel {
#ifdef FIXED
    std::unique_ptr<TimerManager> timers = std::make_unique<TimerManager>();
    std::vector<Process> processes;
#else
    std::vector<Process> processes;
    std::unique_ptr<TimerManager> timers = std::make_unique<TimerManager>();
#endif
};

int main() {
    auto kernel = std::make_unique<Kernel>();
    kernel->processes.push_back({{std::make_shared<Timer>(*kernel->timers, 1)}});
    puts("quitting");
    kernel.reset();
}
