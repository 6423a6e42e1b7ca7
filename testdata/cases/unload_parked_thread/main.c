#include "case.h"

int main(void) {
    void *lib = LOAD(PLUGIN);
    CALL(lib, "watch_start");
    SLEEP_MS(300);
    CALL(lib, "watch_stop");
    dlclose(lib);
    return 0;
}
