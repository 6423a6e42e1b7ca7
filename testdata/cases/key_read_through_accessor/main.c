#include "case.h"

struct context {
    int request;
};
static pthread_key_t context_key;

NOINLINE static struct context *current_context(void) { return pthread_getspecific(context_key); }

NOINLINE static void log_line(const char *line) { printf("[%d] %s\n", current_context()->request, line); }

NOINLINE static void context_destroy(void *context) {
#ifdef FIXED
    printf("[%d] done\n", ((struct context *)context)->request);
#else
    log_line("done");
#endif
    free(context);
}

NOINLINE static void *serve_request(void *arg) {
    pthread_setspecific(context_key, calloc(1, sizeof(struct context)));
    log_line("serving");
    return arg;
}

int main(void) {
    pthread_key_create(&context_key, context_destroy);
    return RUN(serve_request);
}
