// A fault that the program handles is not its end.
#include "../program.h"

#include <sys/mman.h>

static void unprotect(int signal, siginfo_t *info, void *context) { mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE); }

int main(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO}, NULL);
  volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *page = 9;
  return *page;
}
