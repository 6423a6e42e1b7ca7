#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/thread.h>

#include "case.h"

static struct event_base *base;
static struct bufferevent *connection;
static sem_t looping;

static void on_start(int fd, short what, void *unused) { sem_post(&looping); }

static void *run_loop(void *unused) {
    event_base_once(base, -1, EV_TIMEOUT, on_start, NULL, NULL);
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    event_base_free(base);
    return NULL;
}

NOINLINE static void disconnect(pthread_t loop) {
#ifdef FIXED
    bufferevent_free(connection);
#endif
    event_base_loopbreak(base);
    pthread_join(loop, NULL);
#ifndef FIXED
    bufferevent_free(connection);
#endif
}

int main(void) {
    int ends[2];
    evthread_use_pthreads();
    base = event_base_new();
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    connection = bufferevent_socket_new(base, ends[0], BEV_OPT_THREADSAFE);
    bufferevent_enable(connection, EV_READ);
    pthread_t loop = SPAWN(run_loop);
    sem_wait(&looping);
    disconnect(loop);
    return 0;
}
