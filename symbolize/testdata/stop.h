/* On a fault, print the faulting thread's registers in DWARF order and wait to be inspected. */
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

static void report(int signo, siginfo_t *info, void *context) {
#ifdef __aarch64__
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    for (int i = 0; i < 31; i++) printf("%lx ", (unsigned long)saved->regs[i]);
    printf("%lx %lx", (unsigned long)saved->sp, (unsigned long)saved->pc);
#else
#ifdef __x86_64__
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                                REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
#else
    static const int order[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI, REG_EIP};
#endif
    for (unsigned i = 0; i < sizeof order / sizeof *order; i++)
        printf("%lx ", (unsigned long)((ucontext_t *)context)->uc_mcontext.gregs[order[i]]);
#endif
    puts("");
    fflush(stdout);
    char byte;
    _exit(read(0, &byte, 1));
}

static void report_faults(void) {
    struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, 0);
    sigaction(SIGILL, &action, 0);
    sigaction(SIGABRT, &action, 0);
}
