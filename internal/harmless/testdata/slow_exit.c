// Exits at once, but the kernel takes long over it: a few pages are mapped very many times.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  enum { size = 4 << 20, times = 2048 };
  int file = memfd_create("pages", 0);
  if (ftruncate(file, size) != 0) return 1;
  for (int i = 0; i < times; i++)
    if (mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0) == MAP_FAILED) return 1;
  puts("ready");
  return 0;
}
