// leaky [leak | early | thread]: leaks if it is given an argument, which says where the leak is to be found.
#include "program.h"

#include <sanitizer/lsan_interface.h>

static void *volatile block;

static void last_words(void) { say("handler"); }
static void *leave(void *unused) { exit(0); }

int main(int argc, char **argv) {
  atexit(last_words);
  for (int i = 0; i < 16; i++) {
    block = malloc(100);
    if (argc == 1) free(block);
  }
  block = NULL;
  if (argc > 1 && !strcmp(argv[1], "early")) _exit(40 + __lsan_do_recoverable_leak_check());
  if (argc > 1 && !strcmp(argv[1], "thread")) pthread_join(start(leave), NULL);
}
