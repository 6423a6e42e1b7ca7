#include "case.h"

static pthread_key_t member_key;
static _Atomic int references;
static char *buffer;

NOINLINE static void release_buffer(void) {
    free(buffer);
    buffer = NULL;
}

NOINLINE static void leave(void *count) { --*(_Atomic int *)count; }

NOINLINE static void *member(void *arg) {
    references++;
    pthread_setspecific(member_key, (void *)&references);
    return arg;
}

int main(void) {
    buffer = malloc(8);
    pthread_key_create(&member_key, leave);
    for (int i = 0; i < 3; i++) {
        atexit(release_buffer);
        RUN(member);
    }
    return references;
}
