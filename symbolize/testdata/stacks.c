/* Stops in the kind of stack that its argument names. */
#define _GNU_SOURCE
#include "stop.h"
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define KEEP __attribute__((noinline, used))
#define NO_TAIL_CALL __asm__ volatile("")

static volatile int size = 40;
static void (*volatile stale)(void) = (void (*)(void))0x10000;
static pthread_key_t key;

#ifdef __aarch64__
#define ILLEGAL "udf 0"
/* stp x29, x30, [sp, -32]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 32; ret */
#define JIT_CODE 0xfd, 0x7b, 0xbe, 0xa9, 0xfd, 0x03, 0, 0x91, 0, 0, 0x3f, 0xd6, 0xfd, 0x7b, 0xc2, 0xa8, 0xc0, 0x03, 0x5f, 0xd6
#else
#define ILLEGAL "ud2"
/* push %rbp; mov %rsp,%rbp; push $0; push $0; call *%rdi; leave; ret */
#define JIT_CODE 0x55, 0x48, 0x89, 0xe5, 0x6a, 0, 0x6a, 0, 0xff, 0xd7, 0xc9, 0xc3
#endif

KEEP void leaf(void) { __asm__ volatile(ILLEGAL); }
KEEP void middle(void) {
    char *volatile buffer = alloca(size);
    buffer[0] = 0;
    leaf();
    NO_TAIL_CALL;
}
KEEP void *worker(void *arg) { middle(); NO_TAIL_CALL; return arg; }
KEEP void destructor(void *value) { middle(); NO_TAIL_CALL; }
KEEP void *holder(void *arg) { pthread_setspecific(key, &key); return arg; }
KEEP void on_signal(int signo) { middle(); NO_TAIL_CALL; }
KEEP void interrupted(void) { raise(SIGUSR1); NO_TAIL_CALL; }
KEEP void call_stale(void) { stale(); NO_TAIL_CALL; }
KEEP void read_clock(void) { clock_gettime(CLOCK_REALTIME_COARSE, (struct timespec *)stale); NO_TAIL_CALL; }
KEEP int compare(const void *a, const void *b) { middle(); NO_TAIL_CALL; return 0; }
KEEP void sort(void) { int v[2] = {0}; qsort(v, 2, sizeof *v, compare); NO_TAIL_CALL; }
KEEP void quit(void) { atexit(middle); exit(0); }
KEEP void give_up(void) { abort(); }
KEEP void recurse(int n) { n ? recurse(n - 1) : leaf(); NO_TAIL_CALL; }

/* With both an aligned local and alloca, gcc builds the frame on a copy of the return address. */
KEEP void realigned(void) {
    _Alignas(256) char block[256];
    char *volatile buffers[] = {block, alloca(size)};
    buffers[0][0] = buffers[1][0] = 0;
    leaf();
    NO_TAIL_CALL;
}
KEEP void call_realigned(void) { realigned(); NO_TAIL_CALL; }

KEEP void call_jit(void) {
    static const unsigned char code[] = {JIT_CODE};
    void *page = mmap((void *)0x20000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(middle);
    NO_TAIL_CALL;
}

KEEP void run(void *(*start)(void *)) {
    pthread_t thread;
    pthread_key_create(&key, destructor);
    pthread_create(&thread, 0, start, 0);
    pthread_join(thread, 0);
}

int main(int argc, char **argv) {
    report_faults();
    signal(SIGUSR1, on_signal);
    const char *kind = argv[1];
    if (!strcmp(kind, "main")) middle();
    if (!strcmp(kind, "thread")) run(worker);
    if (!strcmp(kind, "key")) run(holder);
    if (!strcmp(kind, "signal")) interrupted();
    if (!strcmp(kind, "stale")) call_stale();
    if (!strcmp(kind, "vdso")) read_clock();
    if (!strcmp(kind, "sort")) sort();
    if (!strcmp(kind, "align")) call_realigned();
    if (!strcmp(kind, "jit")) call_jit();
    if (!strcmp(kind, "deep")) recurse(500);
    if (!strcmp(kind, "exit")) quit();
    if (!strcmp(kind, "abort")) give_up();
    return 1;
}
