#include "case.h"

static pthread_key_t error_key;
static volatile int have_key;

void tls_startup(void) { have_key = pthread_key_create(&error_key, NULL) == 0; }

void tls_shutdown(void) {
    pthread_key_delete(error_key);
#ifdef FIXED
    have_key = 0;
#endif
}

__attribute__((destructor)) static void tls_fini(void) {
    if (have_key)
        pthread_key_delete(error_key);
    have_key = 0;
}
