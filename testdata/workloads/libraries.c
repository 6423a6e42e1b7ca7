// libraries LIBRARY...: opens all the libraries, and then closes them.
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  void **handles = calloc(argc, sizeof *handles);
  for (int i = 1; i < argc; i++)
    if (!(handles[i] = dlopen(argv[i], RTLD_NOW))) return 1;
  for (int i = 1; i < argc; i++) dlclose(handles[i]);
}
