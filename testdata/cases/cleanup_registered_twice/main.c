#include "case.h"

extern void *__dso_handle;
int __cxa_atexit(void (*destructor)(void *), void *object, void *module);

struct device {
    char *buffer;
};
static struct device sound_device;

NOINLINE static void close_device(void *device) { free(((struct device *)device)->buffer); }

NOINLINE static void sound_init(void) {
    if (!sound_device.buffer)
        sound_device.buffer = malloc(128);
#ifdef FIXED
    else
        return;
#endif
    __cxa_atexit(close_device, &sound_device, &__dso_handle);
}

int main(void) {
    sound_init();
    sound_init();
    return 0;
}
