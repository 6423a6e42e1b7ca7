// forks N [LIBRARY...]: opens the libraries, and then makes N children that end at once, one after another.
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  for (int i = 2; i < argc; i++)
    if (!dlopen(argv[i], RTLD_NOW)) return 1;
  for (int left = atoi(argv[1]); left > 0; left--) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    if (child < 0 || waitpid(child, NULL, 0) < 0) return 1;
  }
}
