// Faults in main. With an argument, the fault goes to a handler, which aborts.
#include <signal.h>
#include <stdlib.h>

static int *volatile nowhere;

static void on_fault(int signal) {
    (void)signal;
    abort();
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) {
        signal(SIGSEGV, on_fault);
    }
    return *nowhere;
}
