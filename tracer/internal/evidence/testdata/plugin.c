#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

pthread_key_t key;
char *name;

__attribute__((noinline)) void *lookup(pthread_key_t which) { return pthread_getspecific(which); }

void asks_key(void *unused) { free(lookup(key)); }

void asks_key_and_frees(void *value) {
    if (!lookup(key)) free(value);
}

void cleanup(void) { free(name); }

int print_name(void) { return puts(name) + 1; }
