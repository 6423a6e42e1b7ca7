#include "case.h"

extern "C" pthread_key_t vm_key();
extern "C" void vm_enter();
extern "C" int vm_step();

struct ScopedKey {
    pthread_key_t key;
    NOINLINE ~ScopedKey() {
#ifndef FIXED
        if (pthread_key_delete(key))
            abort();
#endif
    }
};
static sem_t entered, inspected;

NOINLINE static void *interpret(void *arg) {
    vm_enter();
    sem_post(&entered);
    sem_wait(&inspected);
    vm_step();
    return arg;
}

int main() {
    sem_init(&entered, 0, 0);
    sem_init(&inspected, 0, 0);
    pthread_t interpreter = SPAWN(interpret);
    sem_wait(&entered);
    {
        ScopedKey borrowed{vm_key()};
        printf("in a frame: %d\n", pthread_getspecific(borrowed.key) != nullptr);
    }
    sem_post(&inspected);
    pthread_join(interpreter, nullptr);
}
