__attribute__((noipa)) void mark(long a, long b) { __asm__ volatile("" ::"r"(a), "r"(b)); }
__attribute__((constructor)) static void start(void) { mark(77, 0); }
