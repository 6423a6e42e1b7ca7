#include "case.h"

#include <signal.h>

int main(void) {
    signal(SIGUSR1, SIG_IGN);
    void *lib = LOAD(PLUGIN);
    CALL(lib, "profiler_start");
    raise(SIGUSR1);
    dlclose(lib);
    raise(SIGUSR1);
    return 0;
}
