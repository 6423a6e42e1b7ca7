/* zmq_ctx_term returns only when every socket of the context has been closed. */
#include <stdio.h>
#include <zmq.h>

__attribute__((noinline)) static void leave_cluster(void *context) {
    zmq_ctx_term(context);
    puts("left");
}

int main(void) {
    void *context = zmq_ctx_new();
    void *events = zmq_socket(context, ZMQ_PUB);
    zmq_bind(events, "inproc://events");
#ifdef FIXED
    zmq_close(events);
#endif
    leave_cluster(context);
    return 0;
}
