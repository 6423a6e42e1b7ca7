/* What the C and C++ cases share. Everything is a macro, so that it adds no frame to a stack. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps a function apart from its callers, as being in another source file would. */
#define NOINLINE __attribute__((noinline))

#define SLEEP_MS(ms) usleep((ms) * 1000)

/* Status 2 marks a broken case, which no expected outcome matches. */
#define LOAD(name) (dlopen(name, RTLD_NOW) ?: (fprintf(stderr, "%s\n", dlerror()), _exit(2), (void *)0))

#define CALL(lib, name) ((void (*)(void))dlsym(lib, name))()

#define SPAWN(routine) ({ pthread_t spawned; if (pthread_create(&spawned, NULL, routine, NULL)) _exit(2); spawned; })

/* Runs routine on a new thread and waits for that thread to end. */
#define RUN(routine) pthread_join(SPAWN(routine), NULL)
