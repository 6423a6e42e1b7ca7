// Frees 8 GB in blocks of every size, from many places, while keeping little alive.
#include <stdlib.h>
#include <string.h>

enum { KEPT = 256 };
static void *kept[KEPT];

// Each depth of the stack makes the calls a place of their own.
__attribute__((noinline)) static void replace(unsigned slot, size_t size, unsigned depth) {
    if (depth) {
        replace(slot, size, depth - 1);
        __asm__ volatile("");
        return;
    }
    free(kept[slot]);
    kept[slot] = memset(malloc(size), 1, size);
}

int main(void) {
    unsigned seed = 1;
    for (size_t total = 0, size; total < (size_t)8 << 30; total += size) {
        // One block in 64 is large.
        size = 1 + rand_r(&seed) % (rand_r(&seed) % 64 ? 2048 : 1 << 18);
        replace(rand_r(&seed) % KEPT, size, rand_r(&seed) % 512);
    }
    return 0;
}
