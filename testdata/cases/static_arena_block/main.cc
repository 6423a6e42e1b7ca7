#include "case.h"

struct Arena {
    char *block = static_cast<char *>(calloc(1, 4 << 20));
    NOINLINE ~Arena() { free(block); }
};

NOINLINE static char *arena_take() {
    static Arena frame_arena;
    return frame_arena.block;
}

struct Journal {
    volatile char *page = nullptr;
#ifdef FIXED
    Journal() { page = arena_take(); }
#endif
    NOINLINE ~Journal() { page[0] = 0; }
};
Journal journal;

int main() {
    journal.page = arena_take();
    journal.page[0] = 'x';
}
