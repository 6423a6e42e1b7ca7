#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <zmq.h>

static void *context;
static sem_t published, stopping;
static pthread_t publisher;

static void *publish_status(void *unused) {
    void *socket = zmq_socket(context, ZMQ_PUB);
    zmq_bind(socket, "inproc://status");
    zmq_send(socket, "up", 2, 0);
    sem_post(&published);
    sem_wait(&stopping);
    zmq_send(socket, "down", 4, 0);
#ifdef FIXED
    zmq_close(socket);
#endif
    return NULL;
}

__attribute__((noinline)) static void bus_stop(void) {
    sem_post(&stopping);
    pthread_join(publisher, NULL);
    if (zmq_ctx_term(context))
        perror("bus");
}

int main(void) {
    sigset_t stop;
    int signo;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    sem_init(&published, 0, 0);
    sem_init(&stopping, 0, 0);
    context = zmq_ctx_new();
    pthread_create(&publisher, NULL, publish_status, NULL);
    sem_wait(&published);
    kill(getpid(), SIGTERM); /* stands in for the service manager */
    sigwait(&stop, &signo);
    bus_stop();
    return 0;
}
