// Runs one instruction of each kind, each at a label site_*, on several threads
// while a fast timer interrupts them, and checks what each did.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

#ifdef __x86_64__
#define AX "%rax"
#define CX "%rcx"
#define SP "%rsp"
#define ARG "%rdi"
#define DATA(x) #x "(%rip)"
#define WORD "8"
#define PC REG_RIP
#else
#define AX "%eax"
#define CX "%ecx"
#define SP "%esp"
#define ARG "4(%esp)"
#define DATA(x) #x
#define WORD "4"
#define PC REG_EIP
#endif
#define SITE(name) ".globl site_" #name "\nsite_" #name ":\n"

long one(void) { return 1; }
long (*table[3])(void) = {0, one, 0};
long (*pointer)(void) = one;
__thread long (*local)(void) = one;
int forty = 40;
long kinds(void), taken(long flags);
extern char etext[];

// Each step adds to the sum on the stack.
#define ADD "add " AX ", (" SP ")\n"
__asm__(".text\n.globl kinds\nkinds:\n"
        SITE(endbr) ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"
        SITE(nop) "nop\n"
        "xor %eax, %eax\n"
        SITE(push) "push " AX "\n"
        SITE(load) "mov " DATA(forty) ", %eax\n" ADD
        SITE(compare) "cmpl $40, " DATA(forty) "\n"
        "jne 9f\n"
        SITE(call) "call one\n" ADD
        "lea " DATA(one) ", " AX "\n"
        SITE(call_register) "call *" AX "\n" ADD
        SITE(call_global) "call *" DATA(pointer) "\n" ADD
        "lea " DATA(table + 4096) ", " AX "\nmov $1, %ecx\n"
        SITE(call_indexed) "call *-4096(" AX ", " CX ", " WORD ")\n" ADD
#ifdef __x86_64__
        SITE(call_local) "call *%fs:local@tpoff\n" ADD
#else
        SITE(call_local) "call *%gs:local@ntpoff\n" ADD
#endif
        SITE(jump) "jmp 1f\nud2\n"
        "1: lea " DATA(2f) ", " AX "\n"
        SITE(jump_register) "jmp *" AX "\nud2\n"
        "2: mov $2, %ecx\n"
        SITE(loop) "loop 3f\nud2\n3:\n"
        SITE(locked) "lock incl (" SP ")\n"
        SITE(pop) "9: pop " AX "\n"
        SITE(ret) "ret\n");

// taken reports whether each conditional jump agrees with its set* instruction on the given flags.
#define CHECK(c)                                                              \
  "mov " ARG ", " AX "\npush " AX "\npopf\nset" #c " %cl\nmov $1, %dl\n"     \
  SITE(j##c) "j" #c " 1f\nmov $0, %dl\n1: cmp %cl, %dl\njne 9f\n"
__asm__(".text\n.globl taken\ntaken:\n"
        CHECK(o) CHECK(no) CHECK(b) CHECK(ae) CHECK(e) CHECK(ne) CHECK(be) CHECK(a)
        CHECK(s) CHECK(ns) CHECK(p) CHECK(np) CHECK(l) CHECK(ge) CHECK(le) CHECK(g)
        "mov $1, %eax\nret\n9: xor %eax, %eax\nret\n");

static void tick(int signal, siginfo_t *info, void *context) {
  char *pc = (char *)((ucontext_t *)context)->uc_mcontext.gregs[PC];
  assert(pc < etext || pc >= etext + (-(unsigned long)etext & 4095));  // Never in a copy.
}

static void *work(void *unused) {
  static const int bits[] = {0, 2, 6, 7, 11};
  for (int i = 0; i < 64; i++) {
    long flags = 0;
    for (int b = 0; b < 5; b++) flags |= (long)(i >> b & 1) << bits[b];
    assert(kinds() == 46);
    assert(taken(flags));
  }
  return unused;
}

int main(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = tick, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, NULL, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, 500000}, {0, 500000}}, NULL);
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, NULL);
  work(NULL);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  return 0;
}
