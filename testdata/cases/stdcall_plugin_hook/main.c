#include "case.h"

static int (*goodbye)(int, int, int, int, int, int, int, int);

NOINLINE static int call_hook(void) { return goodbye(0, 0, 0, 0, 0, 0, 0, 0) + 1; }

NOINLINE static void notify_plugins(void) {
    volatile int results[64] = {0}; /* The slot that call_hook returns through. */
    results[63] = call_hook();
    printf("%d\n", results[63]);
}

int main(void) {
    goodbye = dlsym(LOAD(PLUGIN), "plugin_goodbye");
    atexit(notify_plugins);
    return 0;
}
