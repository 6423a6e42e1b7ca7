#include "case.h"

static pthread_key_t state_key;
static pthread_once_t once = PTHREAD_ONCE_INIT;

NOINLINE static void make_state_key(void) {
    if (pthread_key_create(&state_key, NULL))
        abort();
}

void script_run(void) { pthread_once(&once, make_state_key); }

#ifdef FIXED
__attribute__((destructor)) static void script_fini(void) { pthread_key_delete(state_key); }
#endif
