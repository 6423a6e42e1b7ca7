#include "case.h"

struct job { const char *name; };

static sem_t connected;

static void *upload(void *argument) {
    struct job *job = argument;
    sem_wait(&connected);
    putchar(job->name[0]);
    return NULL;
}

int main(void) {
    struct job job = {NULL};
    pthread_t thread;
    pthread_create(&thread, NULL, upload, &job);
    sem_post(&connected);
    return pthread_join(thread, NULL);
}
