#include "case.h"

enum { CATEGORIES = 32 };

static pthread_key_t error_keys[CATEGORIES];
#ifdef FIXED
static int initialised;
#else
static _Thread_local int initialised;
#endif
static int failed;

NOINLINE static void init_error_state(void) {
    for (int i = 0; i < CATEGORIES && !initialised; i++)
        failed |= pthread_key_create(&error_keys[i], free) != 0;
    initialised = 1;
}

NOINLINE static void *handle_client(void *arg) {
    init_error_state();
    return arg;
}

int main(void) {
    for (int i = 0; i < 40 && !failed; i++)
        RUN(handle_client);
    if (failed)
        fputs("out of resources\n", stderr);
    return failed;
}
