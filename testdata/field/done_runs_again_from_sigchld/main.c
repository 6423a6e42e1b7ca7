#include <signal.h>

#include "case.h"

static char *session_name;

NOINLINE static void done(int status) {
#ifdef FIXED
    signal(SIGCHLD, SIG_DFL);
#endif
    free(session_name);
    exit(status);
}

static void finish(int signo) { done(0); }

static void flush_recording(void) { SLEEP_MS(500); }

int main(void) {
    session_name = strdup("ttyrec");
    atexit(flush_recording);
    signal(SIGCHLD, finish);
    if (fork() == 0) {
        SLEEP_MS(200);
        _exit(0);
    }
    done(0);
}
