// Runs one instruction of each kind, each at a label site_*, on several threads
// while a fast timer interrupts them, and checks what each did.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <ucontext.h>

enum { ROUNDS = 4 };

#define SITE(name) ".globl site_" #name "\nsite_" #name ":\n"

long one(void) { return 1; }
int forty = 40;
long kinds(void), taken(long flags);
extern char etext[];

// Each step adds to the sum in x19.
#define ADD "add x19, x19, x0\n"
__asm__(".text\n.globl kinds\nkinds:\n"
        SITE(landing_pad) "hint 34\n"
        SITE(sign) "hint 25\n"
        SITE(push) "stp x19, x30, [sp, -16]!\n"
        "mov x19, 0\n"
        SITE(page) "adrp x0, forty\n"
        SITE(load) "ldr w0, [x0, :lo12:forty]\n" ADD
        SITE(literal) "ldr x0, 8f\n" ADD
        SITE(call) "bl one\n" ADD
        SITE(address) "adr x1, one\n"
        SITE(call_register) "blr x1\n" ADD
        "adr x30, one\n"
        SITE(call_link) "blr x30\n" ADD
        SITE(jump) "b 1f\nudf 0\n"
        "1: adr x16, 2f\n"
        SITE(jump_register) "br x16\nudf 0\n"
        "2: hint 36\nmov x0, 1 << 40\n"
        SITE(zero_half) "cbz w0, 3f\nudf 0\n3:\n"
        SITE(not_zero) "cbnz x0, 4f\nudf 0\n4:\n"
        SITE(bit_clear) "tbz x0, 40, 9f\n"
        SITE(bit_set) "tbnz x0, 40, 5f\n9: udf 0\n5:\n"
        "mov x0, x19\nldp x19, x30, [sp], 16\n"
        SITE(check) "hint 29\n"
        SITE(ret) "ret\n"
        ".balign 8\n8: .quad 3\n");

// taken reports whether each conditional branch agrees with its cset on the given flags.
#define CHECK(c) "cset x1, " #c "\nmov x2, 1\n" SITE(b##c) "b." #c " 1f\nmov x2, 0\n1: eor x1, x1, x2\ncbnz x1, 9f\n"
__asm__(".text\n.globl taken\ntaken:\nmsr nzcv, x0\n"
        CHECK(eq) CHECK(ne) CHECK(cs) CHECK(cc) CHECK(mi) CHECK(pl) CHECK(vs)
        CHECK(vc) CHECK(hi) CHECK(ls) CHECK(ge) CHECK(lt) CHECK(gt) CHECK(le)
        "mov x0, 1\nret\n9: mov x0, 0\nret\n");

static void tick(int signal, siginfo_t *info, void *context) {
  char *pc = (char *)((ucontext_t *)context)->uc_mcontext.pc;
  assert(pc < etext || pc >= etext + (64 << 10));  // Never in a copy, which lies after the read-only data.
}

static void *work(void *number) {
  long first = (long)number * ROUNDS;
  for (long i = 0; i < ROUNDS; i++) {
    assert(kinds() == 46);
    assert(taken((first + i) % 16 << 28));
  }
  return NULL;
}

int main(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = tick, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, NULL, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, 50000000}, {0, 50000000}}, NULL);
  pthread_t threads[3];
  for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
  work(NULL);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  return 0;
}
