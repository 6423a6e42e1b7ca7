#include "case.h"

struct Scratch {
    char *bytes = strdup("scratch");
    NOINLINE ~Scratch() { free(bytes); }
};

NOINLINE static void *use_scratch(void *) {
    thread_local Scratch scratch;
    puts(scratch.bytes);
    return nullptr;
}

int main() {
    for (int i = 0; i < 4; i++) {
        dlclose(LOAD("libtheme.so"));
        RUN(use_scratch);
    }
}
