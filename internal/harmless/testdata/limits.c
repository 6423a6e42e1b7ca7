// limits FORM: waits an hour for input, with the time-out as "milliseconds" or as a "timespec".
#include "program.h"

#include <sys/epoll.h>

int main(int argc, char **argv) {
  struct epoll_event event = {EPOLLIN};
  int epoll = epoll_create1(0);
  epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
  int ready = strcmp(argv[1], "timespec") ? epoll_wait(epoll, &event, 1, 3600000)
                                          : epoll_pwait2(epoll, &event, 1, &(struct timespec){3600, 0}, NULL);
  if (ready == 1) say("intact");
}
