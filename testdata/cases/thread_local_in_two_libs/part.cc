#include "case.h"

struct Scratch {
    char *bytes = static_cast<char *>(malloc(64));
    NOINLINE ~Scratch() { free(bytes); }
};
thread_local Scratch scratch_buffer;

// Its first use initialises every thread_local of this file.
static thread_local int owner = getpid();

__attribute__((visibility("default"))) int ENTRY() { return owner; }
