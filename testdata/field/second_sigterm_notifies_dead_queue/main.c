#include <signal.h>

#include "case.h"

struct queue { int wakeup[2]; };
static struct { struct queue *queue; } notifications;
static volatile sig_atomic_t shutdown_requested;

NOINLINE static void send_message(void) {
    assert(notifications.queue != NULL);
    if (write(notifications.queue->wakeup[1], "", 1) < 0) _exit(2);
}

static void on_sigterm(int signo) {
#ifdef FIXED
    if (shutdown_requested) return;
#endif
    shutdown_requested = 1;
    send_message();
}

static void *run_loop(void *unused) {
    char byte;
    while (read(notifications.queue->wakeup[0], &byte, 1) < 0) {}
    free(notifications.queue);
    notifications.queue = NULL;
    return NULL;
}

// Stands in for an impatient service manager.
static void signal_again(void) { raise(SIGTERM); }

int main(void) {
    notifications.queue = malloc(sizeof *notifications.queue);
    if (pipe(notifications.queue->wakeup)) return 2;
    signal(SIGTERM, on_sigterm);
    atexit(signal_again);
    pthread_t loop = SPAWN(run_loop);
    raise(SIGTERM);
    return pthread_join(loop, NULL);
}
