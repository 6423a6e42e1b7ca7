#include "case.h"

int main(void) {
    for (int i = 0; i < 50; i++) {
        void *lib = LOAD(PLUGIN);
        CALL(lib, "script_run");
        dlclose(lib);
    }
    return 0;
}
