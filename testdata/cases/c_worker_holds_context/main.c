#include "case.h"
struct engine { void (*render)(void); long frames; };
static struct engine *engine;
static void render(void) { SLEEP_MS(20); }
static void *mixer(void *arg) { struct engine *volatile e = arg; for (;;) e->render(); return NULL; }
static void linger(void) { SLEEP_MS(500); }
static void engine_shutdown(void) { free(engine); engine = NULL; }
int main(void) {
    pthread_t thread;
    engine = calloc(1, sizeof *engine);
    engine->render = render;
    atexit(linger);
#ifndef FIXED
    atexit(engine_shutdown);
#endif
    pthread_create(&thread, NULL, mixer, engine);
    SLEEP_MS(30);
}
