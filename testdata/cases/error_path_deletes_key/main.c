#include "case.h"

int gpu_probe(const char *device);

static pthread_key_t output_key;

NOINLINE static void flush_output(void *text) { puts(text); }

NOINLINE static void *render_tile(void *arg) {
    pthread_setspecific(output_key, "tile rendered");
    gpu_probe("");
    return arg;
}

int main(void) {
    pthread_key_create(&output_key, flush_output);
    return RUN(render_tile);
}
