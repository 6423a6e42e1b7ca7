// Assertions for the hosts. They use _exit, as many run inside exit.
#pragma once

#include <stdio.h>
#include <unistd.h>

#define CHECK(condition)                                                    \
  do {                                                                      \
    if (!(condition)) {                                                     \
      fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
      _exit(1);                                                             \
    }                                                                       \
  } while (0)

#define EXPECT(status, call)                                                                                  \
  do {                                                                                                        \
    int got = (call);                                                                                         \
    if (got != (status)) {                                                                                    \
      fprintf(stderr, "%s:%d: status %d, want %s: %s\n", __FILE__, __LINE__, got, #status, ortrace_last_error()); \
      _exit(1);                                                                                               \
    }                                                                                                         \
  } while (0)

#define OK(call) EXPECT(ORTRACE_OK, call)
