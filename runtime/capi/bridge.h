// What the Go half of the library needs from the C half.
//
// The host's void pointers cross as integers. They may hold anything, and Go
// ends the process when it finds a small number in a pointer on its stack.

#pragma once

#include "ortrace_rt.h"

typedef void (*rt_run)(void *);
typedef int (*rt_task)(void *);
typedef int (*rt_body)(void *, size_t, size_t);

// An ortrace_thread_options' hooks, copied out of the host's memory.
typedef struct {
  void *(*create)(void *, rt_run, void *);
  void (*join)(void *, void *);
  uintptr_t context;
} rt_hooks;

uintptr_t rt_caller(void);
void rt_set_error(const char *text, int size);
void rt_call(rt_run run, uintptr_t arg);
int rt_call_task(rt_task run, uintptr_t arg);
int rt_call_body(rt_body body, uintptr_t arg, size_t lo, size_t hi);
rt_hooks rt_hooks_of(const ortrace_thread_options *options);
uintptr_t rt_host_create(rt_hooks hooks, uintptr_t run);
void rt_host_join(rt_hooks hooks, uintptr_t thread);
