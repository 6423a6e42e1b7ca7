// thread_exec COMMAND...: executes a command from a thread that is not the leader.
#include "program.h"

static char **command;

static void *execute(void *unused) {
  execv(command[0], command);
  abort();
}

int main(int argc, char **argv) {
  command = argv + 1;
  pthread_join(start(execute), NULL);
}
