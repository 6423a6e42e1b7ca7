// What the library knows of x86-64.

// The frame pointer is saved just below the return address.
#define CALLERS_SP ((uint64_t)__builtin_frame_address(0) + 16)

#define SAVE_KEPT "mov %%rbx, %0; mov %%r12, %1; mov %%r13, %2; mov %%r14, %3; mov %%r15, %4"

static long raw_syscall(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

static uint64_t page_size(void) { return PAGE; }
