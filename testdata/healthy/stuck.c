/* An exit handler joins a thread that is in a call which any stop turns into restart_syscall. Only poll has no time limit. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_t listener;
static int wake[2];

static void *listen_for_events(void *how) {
    struct pollfd events = {.fd = wake[0], .events = POLLIN};
    if (write(1, "ready\n", 6) != 6) _exit(2);
    if (strcmp(how, "sleep") == 0)
        sleep(600);
    else
        poll(&events, 1, strcmp(how, "poll") == 0 ? -1 : 600000);
    return NULL;
}

static void stop_listener(void) { pthread_join(listener, NULL); }

int main(int argc, char **argv) {
    alarm(600);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (argc < 2 || pipe(wake) || pthread_create(&listener, NULL, listen_for_events, argv[1])) return 2;
    return atexit(stop_listener);
}
