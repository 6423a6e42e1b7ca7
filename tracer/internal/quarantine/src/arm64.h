// What the library knows of arm64.

#include <sys/auxv.h>

#define CALLERS_SP ((uint64_t)__builtin_sponentry())

#define SAVE_KEPT "str x19, %0; str x20, %1; str x21, %2; str x22, %3; str x23, %4"

static long raw_syscall(long number, long a, long b, long c, long d, long e) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

static uint64_t page_size(void) { return getauxval(AT_PAGESZ); }
