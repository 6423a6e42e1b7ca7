// Keeps the pointer guard as glibc 2.44 does: in a variable, with 0 in the thread's control block. Link it statically.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

unsigned long __pointer_chk_guard;

static void handler(void) {}

int main(void) {
    char byte;
    atexit(handler);
    __asm__ volatile("mov %%fs:0x30, %0; movq $0, %%fs:0x30" : "=r"(__pointer_chk_guard));
    printf("handler %lu\nready 1\n", (unsigned long)handler);
    fflush(stdout);
    _exit((int)read(0, &byte, 1));
}
