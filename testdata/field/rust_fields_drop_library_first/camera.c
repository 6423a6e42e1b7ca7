#include <stdlib.h>

struct transport { int devices; };
struct device { int id; };

static struct transport *transport;

void camera_initialize(void) { transport = calloc(1, sizeof *transport); }

void camera_terminate(void) {
    free(transport);
    transport = NULL;
}

struct device *device_open(void) {
    transport->devices++;
    return calloc(1, sizeof(struct device));
}

void device_close(struct device *device) {
    transport->devices--;
    free(device);
}
