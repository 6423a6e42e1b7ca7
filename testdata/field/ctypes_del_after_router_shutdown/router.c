#include <stdlib.h>

struct port { int open; char *buffer; };
struct router { int count; struct port *ports; };

static struct router *router;

void router_start(void) {
    router = calloc(1, sizeof *router);
    router->ports = calloc(16, sizeof *router->ports);
}

int port_open(void) {
    router->ports[router->count] = (struct port){1, malloc(512)};
    return router->count++;
}

void port_close(int port) {
    free(router->ports[port].buffer);
    router->ports[port].open = 0;
}

void router_shutdown(void) {
    free(router->ports);
    free(router);
    router = NULL;
}
