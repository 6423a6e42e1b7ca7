// Prints what the handler sees when the instruction at each label site_* faults.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#define FUNCTION(name, instruction) \
  void name(unsigned long);         \
  __asm__(".text\n" #name ": nop\n.globl site_" #name "\nsite_" #name ": " instruction "\nret\n");
FUNCTION(stale, "blr x0")
FUNCTION(wild, "blr x0")
FUNCTION(jump, "br x0")
FUNCTION(store, "stp x1, x2, [x0, 16]!")
FUNCTION(load, "ldr x0, [x0]")
FUNCTION(illegal, "udf 0")

static sigjmp_buf out;

static void report(int signal, siginfo_t *info, void *context) {
  mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
  printf("signal %d code %d addr %p pc %llx x0 %llx x30 %llx\n", signal, info->si_code, info->si_addr, saved->pc,
         saved->regs[0], saved->regs[30]);
  siglongjmp(out, 1);
}

int main(void) {
  struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
  sigaction(SIGILL, &action, NULL);
  unsigned long closed = (unsigned long)mmap((void *)0x30000000, 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (!sigsetjmp(out, 1)) stale(closed);
  if (!sigsetjmp(out, 1)) wild(0x00adbeefdeadbeef);
  if (!sigsetjmp(out, 1)) jump(closed);
  if (!sigsetjmp(out, 1)) store(closed);
  if (!sigsetjmp(out, 1)) load(closed);
  if (!sigsetjmp(out, 1)) illegal(0);
  return 0;
}
