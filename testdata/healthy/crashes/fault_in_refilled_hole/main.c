#define _GNU_SOURCE
#include "case.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* The kernel tends to reuse the hole anyway. Asking for it makes that certain. */
static char *refill(int access) {
    void *plugin = LOAD("libplugin.so");
    void *page = (void *)((uintptr_t)dlsym(plugin, "plugin_answer") & -4096);
    dlclose(plugin);
    if (mmap(page, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != page) _exit(2);
    return page;
}

static void write_to_guard_page(void) { *(volatile char *)(refill(PROT_NONE) + 8) = 1; }

static void run_what_is_not_executable(void) { ((void (*)(void))refill(PROT_READ | PROT_WRITE))(); }

static void run_faulty_generated_code(void) {
#ifdef __aarch64__
    static const uint32_t store_through_null[] = {0xd2800000, 0xb9000000};
#else
    static const char store_through_null[] = {0x31, 0xc0, 0x89, 0x00};
#endif
    char *code = refill(PROT_READ | PROT_WRITE | PROT_EXEC) + 64;
    memcpy(code, store_through_null, sizeof store_through_null);
    __builtin___clear_cache(code, code + sizeof store_through_null);
    ((void (*)(void))code)();
}

static void in_child(void (*fail)(void)) {
    int status;
    if (fork() == 0) {
        fail();
        _exit(2);
    }
    if (wait(&status) < 0 || WTERMSIG(status) != SIGSEGV) _exit(2);
}

int main(void) {
    in_child(write_to_guard_page);
    in_child(run_what_is_not_executable);
    run_faulty_generated_code();
    return 2;
}
