#include "case.h"

static void *wizard;

NOINLINE static int on_finished(void) {
#ifndef FIXED
    dlclose(wizard);
    wizard = NULL;
#endif
    return -1;
}

int main(void) {
    wizard = LOAD("libwizard.so");
    int status = ((int (*)(int (*)(void)))dlsym(wizard, "wizard_run"))(on_finished);
    if (wizard)
        dlclose(wizard);
    return status;
}
