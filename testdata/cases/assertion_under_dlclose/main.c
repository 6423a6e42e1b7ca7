#include "case.h"

int main(void) {
    void *lib = LOAD("libhandles.so");
    CALL(lib, "handle_open");
#ifdef FIXED
    CALL(lib, "handle_close");
#endif
    dlclose(lib);
    return 0;
}
