#include "case.h"

static pthread_key_t log_key;

NOINLINE static void flush_thread_log(void *value) {
#ifdef FIXED
    char *buffer = value;
#else
    char *buffer = pthread_getspecific(log_key);
#endif
    if (!buffer)
        return;
    puts(buffer);
    free(buffer);
}

NOINLINE static void *import_rows(void *arg) {
    pthread_setspecific(log_key, strdup("imported"));
    return arg;
}

int main(void) {
    pthread_key_create(&log_key, flush_thread_log);
    RUN(import_rows);
    return RUN(import_rows);
}
