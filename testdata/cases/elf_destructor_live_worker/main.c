#include "case.h"

int dict_count(int word);

static _Atomic int stopping, words;

NOINLINE static void *indexer(void *arg) {
    while (!stopping) {
        dict_count(words++);
        SLEEP_MS(10);
    }
    return arg;
}

int main(void) {
    pthread_t thread = SPAWN(indexer);
    while (!words)
        SLEEP_MS(1);
#ifdef FIXED
    stopping = 1;
    pthread_join(thread, NULL);
#else
    pthread_detach(thread);
#endif
    return 0;
}
