#include "case.h"

static int *volatile board;
static _Atomic int quitting;

NOINLINE static void save_scores(void) { SLEEP_MS(400); }

NOINLINE static void drop_board(void) {
    int *old = board;
    board = NULL;
    free(old);
}

NOINLINE static void *quit_listener(void *arg) {
    SLEEP_MS(20);
#ifdef FIXED
    quitting = 1;
    return arg;
#else
    exit(0);
#endif
}

int main(void) {
    board = calloc(64, sizeof *board);
    atexit(save_scores);
    atexit(drop_board);
    pthread_t listener = SPAWN(quit_listener);
    while (!quitting) {
        board[9]++;
        SLEEP_MS(10);
    }
    return pthread_join(listener, NULL);
}
