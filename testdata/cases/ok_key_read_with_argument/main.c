#include "case.h"

static pthread_key_t name_key;

NOINLINE static void name_destroy(void *name) {
    const char *current = pthread_getspecific(name_key);
    printf("[%s] %s ends\n", current ? current : "-", (char *)name);
    free(name);
}

NOINLINE static void *named(void *arg) {
    pthread_setspecific(name_key, strdup("reader"));
    return arg;
}

int main(void) {
    pthread_key_create(&name_key, name_destroy);
    return RUN(named);
}
