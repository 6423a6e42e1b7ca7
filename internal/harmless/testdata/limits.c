// limits CASE: does one thing in which tracing can show, and prints what it found.
#include "program.h"

#include <sys/epoll.h>

int main(int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], name))
  CASE("epoll") {
    struct epoll_event event = {EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    if (epoll_wait(epoll, &event, 1, 3600000) == 1) say("intact");
  }
}
