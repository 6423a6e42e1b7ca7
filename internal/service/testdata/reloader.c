/* Loads and unloads each library that it is given, and prints how many files its parent, the tracer, has open. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    if (i == argc - 1) usleep(300000); /* Files are released a few times a second. */
    void *library = dlopen(argv[i], RTLD_NOW);
    if (!library) return 1;
    dlclose(library);
  }
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd", getppid());
  int files = 0;
  for (DIR *dir = opendir(path); dir && readdir(dir);) files++;
  printf("%d\n", files);
  return 0;
}
