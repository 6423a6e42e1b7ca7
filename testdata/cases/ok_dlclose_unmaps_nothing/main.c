#include "case.h"

int main(void) {
    void *first = LOAD("libticker.so"), *second = LOAD("libticker.so");
    CALL(first, "ticker_start");
    dlclose(first);
    SLEEP_MS(30);
    dlclose(dlopen("libticker.so", RTLD_NOW | RTLD_NODELETE));
    dlclose(second);
    SLEEP_MS(30);
    return 0;
}
