#include "case.h"

static void (*volatile close_slots)(void);

int main(void) {
    void *lib = LOAD("libslots.so");
    CALL(lib, "open_slots");
    CALL(lib, "close_slots");
    close_slots = dlsym(lib, "close_slots");
    CALL(lib, "open_slots");
    close_slots();
    return 0;
}
