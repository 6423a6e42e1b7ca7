#include "case.h"

NOINLINE static void drop_plugin(void *lib) { dlclose(lib); }

int main(void) {
    void *lib = LOAD(PLUGIN);
    CALL(lib, "start");
    SLEEP_MS(15);
    drop_plugin(lib);
    SLEEP_MS(200);
    return 0;
}
