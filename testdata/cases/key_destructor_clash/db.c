#include "case.h"

static pthread_key_t handle_key;

#ifdef FIXED
static
#endif
void thread_cleanup(void *handle) { free(handle); }

void db_connect(void) {
    pthread_key_create(&handle_key, thread_cleanup);
    pthread_setspecific(handle_key, calloc(1, 64));
}
