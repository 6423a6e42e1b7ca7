#include "case.h"

static sem_t answered;

NOINLINE static void *answer_client(void *arg) {
    sem_post(&answered);
    return arg;
}

NOINLINE static void accept_client(void) {
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
#ifdef FIXED
    pthread_create(&thread, &detached, answer_client, NULL);
#else
    pthread_create(&thread, NULL, answer_client, NULL);
#endif
    pthread_attr_destroy(&detached);
}

int main(void) {
    sem_init(&answered, 0, 0);
    for (int i = 0; i < 150; i++) {
        accept_client();
        sem_wait(&answered);
    }
    return 0;
}
