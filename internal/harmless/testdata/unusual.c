// unusual COMMAND...: runs a command in surroundings that Go's runtime would not pass on.
#include "program.h"

#include <sys/resource.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
  static const int ignore[] = {SIGHUP, SIGPIPE, SIGTERM, SIGQUIT, SIGUSR1, SIGTTOU, SIGCHLD, SIGTRAP};
  static const int block[] = {SIGINT, SIGUSR2, SIGTRAP, SIGURG, 63};
  for (size_t i = 0; i < sizeof ignore / sizeof *ignore; i++) signal(ignore[i], SIG_IGN);
  for (size_t i = 0; i < sizeof block / sizeof *block; i++) change_mask(SIG_BLOCK, block[i]);
  int input[2];
  assert(pipe(input) == 0 && write(input[1], "input\n", 6) == 6);
  dup2(input[0], 0);
  close(input[0]);
  close(input[1]);
  dup2(open("/dev/null", O_WRONLY | O_APPEND), 9);
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = 333;
  setrlimit(RLIMIT_NOFILE, &files);
  umask(027);
  setenv("PWD", "/", 1);
  execv(argv[1], argv + 1);
  return 127;
}
