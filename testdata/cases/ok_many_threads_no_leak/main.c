#include "case.h"

enum { EACH = 80 };

static sem_t ran;

NOINLINE static void *brief(void *arg) {
    sem_post(&ran);
    return arg;
}

NOINLINE static void *self_detaching(void *arg) {
    pthread_detach(pthread_self());
    return brief(arg);
}

NOINLINE static void *resident(void *arg) {
    brief(arg);
    for (;;)
        pause();
    return arg;
}

int main(void) {
    pthread_t batch[EACH], thread;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    sem_init(&ran, 0, 0);
    for (int i = 0; i < EACH; i++) {
        batch[i] = SPAWN(brief);
        pthread_create(&thread, &detached, brief, NULL);
        SPAWN(self_detaching);
        SPAWN(resident);
        for (int j = 0; j < 4; j++)
            sem_wait(&ran);
    }
    for (int i = 0; i < EACH; i++)
        pthread_join(batch[i], NULL);
    return 0;
}
