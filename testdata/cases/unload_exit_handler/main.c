#include "case.h"

int main(void) {
    void *lib = LOAD("libaudit.so");
#ifdef FIXED
    CALL(lib, "audit_flush");
#else
    atexit((void (*)(void))dlsym(lib, "audit_flush"));
#endif
    dlclose(lib);
    return 0;
}
