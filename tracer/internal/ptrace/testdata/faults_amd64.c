// Prints what the handler sees when the instruction at each label site_* faults.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __x86_64__
#define ARG "%rdi"
#define AX "%rax"
#define SP "%rsp"
enum { PC = REG_RIP, STACK = REG_RSP };
#else
#define ARG "4(%esp)"
#define AX "%eax"
#define SP "%esp"
enum { PC = REG_EIP, STACK = REG_ESP };
#endif

// Each function takes an address, and leaves its stack pointer in before.
#define FUNCTION(name, setup, instruction)                                         \
  void name(unsigned long);                                                        \
  __asm__(".text\n" #name ": mov " ARG ", " AX "\n" setup "\nmov " SP ", before\n" \
          ".globl site_" #name "\nsite_" #name ": " instruction "\nret\n");
unsigned long before;
FUNCTION(stale, "", "call *" AX)
FUNCTION(wild, "", "call *" AX)
FUNCTION(operand, "", "call *(" AX ")")
FUNCTION(overflow, "mov " AX ", " SP, "call stale")
FUNCTION(load, "", "mov (" AX "), " AX)
FUNCTION(illegal, "", "ud2")

static sigjmp_buf out;

static void report(int signal, siginfo_t *info, void *context) {
  greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
  printf("signal %d code %d addr %p pc %p pushed %ld\n", signal, info->si_code, info->si_addr, (void *)regs[PC], (long)(before - regs[STACK]));
  siglongjmp(out, 1);
}

int main(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGILL, &action, NULL);
  unsigned long closed = (unsigned long)mmap((void *)0x30000000, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (!sigsetjmp(out, 1)) stale(closed);
  if (!sigsetjmp(out, 1)) wild((unsigned long)0xdeadbeefdeadbeefULL);
  if (!sigsetjmp(out, 1)) operand(closed);
  if (!sigsetjmp(out, 1)) overflow(closed + 4096);
  if (!sigsetjmp(out, 1)) load(closed);
  if (!sigsetjmp(out, 1)) illegal(0);
  return 0;
}
