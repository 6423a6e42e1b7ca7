// Looks for a tracer in several ways, and names those in which one shows.
#include "program.h"

#include <dlfcn.h>
#include <sys/syscall.h>

static int file_has(const char *path, const char *text) {
  static char content[1 << 16];
  FILE *file = fopen(path, "r");
  content[fread(content, 1, sizeof content - 1, file)] = 0;
  fclose(file);
  return strstr(content, text) != NULL;
}

static int parent(void) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/cmdline", getppid());
  return file_has(path, "ortrace-agent");
}

static int tracer(void) { return !file_has("/proc/self/status", "TracerPid:\t0\n"); }

static int mapping(void) {
  touch_probes();
  return file_has("/proc/self/maps", "[uprobes]");
}

// Compares the start of a probed function with its file.
static int code(void) {
  unsigned char *function = dlsym(RTLD_NEXT, "pthread_key_delete"), original[64];
  Dl_info libc;
  assert(dladdr(function, &libc));
  int file = open(libc.dli_fname, O_RDONLY);
  assert(pread(file, original, sizeof original, function - (unsigned char *)libc.dli_fbase) == sizeof original);
  return memcmp(function, original, sizeof original) != 0;
}

static void on_trap(int signal) { (void)signal; }

static int raw_handler(void) {
  struct {
    void (*handler)(int);
    unsigned long rest[3];
  } action = {on_trap, {0}};
  assert(syscall(SYS_rt_sigaction, SIGTRAP, &action, NULL, 8) == 0);
  change_mask(SIG_BLOCK, SIGTRAP);
  touch_probes();
  assert(syscall(SYS_rt_sigaction, SIGTRAP, NULL, &action, 8) == 0);
  return action.handler != on_trap;
}

int main(void) {
  static const struct {
    const char *name;
    int (*differs)(void);
  } ways[] = {{"parent", parent}, {"tracer", tracer}, {"mapping", mapping}, {"code", code}, {"raw-handler", raw_handler}};
  for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
    if (ways[i].differs()) say(ways[i].name);
}
