/* A host that unloads its plugin before a thread that used it has exited. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static void (*cache_lookup)(void);
static sem_t served, stop;

static void *io_loop(void *unused) {
    pthread_setname_np(pthread_self(), "io");
    cache_lookup();
    sem_post(&served);
    sem_wait(&stop);
    return unused;
}

static void unload_cache(void *plugin) {
    if (dlclose(plugin) != 0)
        puts(dlerror());
}

int main(int argc, char **argv) {
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!plugin) {
        fputs("usage: demo PATH/libcache.so\n", stderr);
        return 2;
    }
    cache_lookup = (void (*)(void))dlsym(plugin, "cache_lookup");
    sem_init(&served, 0, 0);
    sem_init(&stop, 0, 0);

    pthread_t io;
    pthread_create(&io, NULL, io_loop, NULL);
    sem_wait(&served);
    unload_cache(plugin);
    sem_post(&stop);
    pthread_join(io, NULL);
    return 0;
}
