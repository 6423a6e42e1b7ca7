#include "case.h"

#include <signal.h>

static volatile sig_atomic_t samples;
static struct sigaction previous;

NOINLINE static void on_sample(int number) { samples += number; }

void profiler_start(void) { sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_sample}, &previous); }

#ifdef FIXED
__attribute__((destructor)) static void profiler_fini(void) { sigaction(SIGUSR1, &previous, NULL); }
#endif
