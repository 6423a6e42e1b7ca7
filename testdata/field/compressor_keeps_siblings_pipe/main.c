#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/wait.h>

#include "case.h"

struct output { int fd; pid_t compressor; };

static struct output open_output(void) {
    int ends[2];
#ifdef FIXED
    if (pipe2(ends, O_CLOEXEC)) _exit(2);
#else
    if (pipe(ends)) _exit(2);
#endif
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[0], 0);
        dup2(open("/dev/null", O_WRONLY), 1);
        close(ends[1]);
        _exit(execlp("gzip", "gzip", NULL));
    }
    close(ends[0]);
    return (struct output){ends[1], child};
}

NOINLINE static void close_output(struct output *output) {
    close(output->fd);
    waitpid(output->compressor, NULL, 0);
    output->fd = -1;
}

int main(void) {
    struct output nodes = open_output(), edges = open_output();
    dprintf(nodes.fd, "1\n2\n");
    dprintf(edges.fd, "1 2\n");
    close_output(&nodes);
    close_output(&edges);
    return nodes.fd != edges.fd;
}
