#include "case.h"
static sem_t locked;
static void *progress(void *arg) {
    flockfile(stdout);
#ifdef FIXED
    funlockfile(stdout);
#endif
    sem_post(&locked); pause(); return arg;
}
static void say_bye(void) { puts("bye"); }
int main(void) { atexit(say_bye); SPAWN(progress); sem_wait(&locked); }
