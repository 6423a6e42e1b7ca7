// A library to preload that puts a tag in the top byte of each pointer from malloc, as MTE and HWASan do.
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static void *untagged(void *block) { return (void *)((uintptr_t)block << 8 >> 8); }

static void *tagged(void *block) {
    static uint8_t tag;
    if (!tag) prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
    tag = (tag + 74) | 1;
    return block ? (void *)((uintptr_t)block | (uintptr_t)tag << 56) : NULL;
}

void *malloc(size_t size) { return tagged(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return tagged(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return tagged(__libc_realloc(untagged(block), size)); }
void free(void *block) { __libc_free(untagged(block)); }
