#include "case.h"

static void *lib;

NOINLINE static void *request_loop(void *arg) {
    CALL(lib, "count");
    return arg;
}

int main(void) {
    lib = LOAD(PLUGIN);
    RUN(request_loop);
    return 0;
}
