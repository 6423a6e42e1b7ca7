#include "case.h"

int main(void) {
    void *lib = LOAD("libsensor.so");
    CALL(lib, "sensor_start");
    SLEEP_MS(30);
#ifdef FIXED
    CALL(lib, "sensor_stop");
#endif
    dlclose(lib);
    return 0;
}
