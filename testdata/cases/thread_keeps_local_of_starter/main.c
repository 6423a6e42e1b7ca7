#include "case.h"

struct job { const char *name; };

static sem_t connected;

static void *upload(void *argument) {
    struct job *job = argument;
    sem_wait(&connected);
    putchar(job->name[0]);
    return NULL;
}

NOINLINE static pthread_t start_upload(void) {
#ifdef FIXED
    static struct job jobs[256];
#else
    struct job jobs[256];
#endif
    pthread_t thread;
    jobs[0].name = "report";
    pthread_create(&thread, NULL, upload, jobs);
    return thread;
}

NOINLINE static void clear_screen(void) {
    volatile char cells[4096];
    for (size_t i = 0; i < sizeof cells; i++) cells[i] = ' ';
}

int main(void) {
    pthread_t thread = start_upload();
    clear_screen();
    sem_post(&connected);
    pthread_join(thread, NULL);
    puts("sent");
    return 0;
}
