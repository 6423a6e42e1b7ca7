#include <signal.h>
#include <sys/time.h>

#include <vector>

#include "case.h"

struct Statistics {
    std::vector<long> *ticks = new std::vector<long>(4);
};

struct Reporter {
    ~Reporter() {
        for (int i = 0; i < 20; i++) SLEEP_MS(10);
    }
} reporter;

struct Environment {
    Statistics *statistics = new Statistics;
    ~Environment() {
#ifdef FIXED
        signal(SIGALRM, SIG_IGN);
#endif
        delete statistics;
    }
} environment;

static void on_tick(int) { (*environment.statistics->ticks)[0]++; }

int main() {
    signal(SIGALRM, on_tick);
    itimerval every = {{0, 20000}, {0, 20000}};
    setitimer(ITIMER_REAL, &every, nullptr);
}
