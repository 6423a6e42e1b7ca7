// from_memfd LIBRARY: loads and unloads a copy of the library that has no path.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

int main(int argc, char **argv) {
  int fd = memfd_create("bundled", 0);
  if (argc != 2 || sendfile(fd, open(argv[1], O_RDONLY), NULL, 1 << 30) <= 0) return 1;
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", fd);
  void *library = dlopen(path, RTLD_NOW);
  return !library || dlclose(library);
}
