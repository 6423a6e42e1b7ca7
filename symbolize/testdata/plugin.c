/* A small library with one of each kind of symbol and relocation. */
#include <stdio.h>

int counter = 1;
__thread long per_thread[2];
int *counter_address = &counter + 1;
static int secret = 2;
int *secret_address = &secret;

__attribute__((noinline)) static int hidden_step(int n) {
    static volatile int calls;
    return calls += n;
}

int __step_impl(int n) { return hidden_step(n) + puts("step") + per_thread[1]; } /* line 15 */
int step(int n) __attribute__((weak, alias("__step_impl")));

int old_reset(void) { return 1; }
int new_reset(void) { return 2; }
__asm__(".symver old_reset, reset@V1\n.symver new_reset, reset@@V2");

#ifdef PADDING
const char padding[PADDING] = {1};
#endif
