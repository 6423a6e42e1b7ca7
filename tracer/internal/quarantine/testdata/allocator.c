#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 64, ROUNDS = 60000, PAGE = 4096 };

static void holds(const unsigned char *block, size_t size, int value) {
    assert(!size || (block[0] == value && !memcmp(block, block + 1, size - 1)));
}

// Blocks keep their content whatever happens to their neighbours. The rounds outlast the guarded blocks and go round the poisoned ones.
static void *shuffle(void *arg) {
    unsigned seed = (uintptr_t)arg;
    unsigned char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        int i = rand_r(&seed) % SLOTS;
        size_t size = 1 + rand_r(&seed) % (round % 16 ? 200 : 3 * PAGE);
        holds(blocks[i], sizes[i], i);
        if (round % 4 == 0) {
            blocks[i] = realloc(blocks[i], size);
            holds(blocks[i], size < sizes[i] ? size : sizes[i], i);
        } else {
            errno = EDOM;
            free(blocks[i]);
            assert(errno == EDOM);
            blocks[i] = round % 4 == 1 ? calloc(size, 1) : round % 4 == 2 ? malloc(size) : aligned_alloc(64, size);
            if (round % 4 == 1) holds(blocks[i], size, 0);
        }
        assert(size < 16 || (uintptr_t)blocks[i] % 16 == 0);
        assert(malloc_usable_size(blocks[i]) >= size);
        memset(blocks[i], i, sizes[i] = size);
    }
    return NULL;
}

static void free_one(int signal) { free(malloc(100)); }

// The copy of a stack must stop at its end, though nothing says where that is.
static void on_a_small_stack(void) {
    char *memory = mmap(NULL, 5 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(!mprotect(memory + 4 * PAGE, PAGE, PROT_NONE));
    assert(!sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = 4 * PAGE}, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = free_one, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void *worker(void *arg) {
    on_a_small_stack();
    return shuffle(arg);
}

int main(void) {
    volatile size_t huge = SIZE_MAX / 2;
    assert(!calloc(huge, 4) && !malloc(huge));
    assert(munmap((void *)1, PAGE) == -1 && errno == EINVAL && !dlerror());
    pthread_t threads[2];
    for (uintptr_t i = 0; i < 2; i++) assert(!pthread_create(&threads[i], NULL, worker, (void *)(i + 1)));
    if (fork() == 0) _exit(shuffle(0) != NULL);
    worker(0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    int status;
    assert(wait(&status) > 0 && status == 0);
    puts("ok");
    return 0;
}
