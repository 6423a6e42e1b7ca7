#include "case.h"

static pthread_key_t locale_key, error_key;

NOINLINE static void touch(pthread_key_t key) {
    if (!pthread_getspecific(key))
        pthread_setspecific(key, calloc(1, 32));
}

NOINLINE static void release_locale(void *locale) {
    touch(error_key);
    free(locale);
}

NOINLINE static void release_errors(void *errors) {
#ifndef FIXED
    touch(locale_key);
#endif
    memset(errors, 0, 32);
    free(errors);
}

NOINLINE static void *translate(void *arg) {
    touch(locale_key);
    return arg;
}

int main(void) {
    pthread_key_create(&locale_key, release_locale);
    pthread_key_create(&error_key, release_errors);
    return RUN(translate);
}
