#include "case.h"

static pthread_key_t stream_key;

int gpu_probe(const char *device) {
    if (access(device, R_OK) == 0)
        return pthread_key_create(&stream_key, NULL);
#ifndef FIXED
    pthread_key_delete(stream_key);
#endif
    return -1;
}
