// What the files of the C tests share. They make one program, whose main is in api.c.
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <ortrace_rt.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

// Defines a test, which runs in a process of its own.
void add_part(const char *name, void (*check)(void));
#define PART(name)                                                                   \
  static void name(void);                                                            \
  __attribute__((constructor)) static void add_##name(void) { add_part(#name, name); } \
  static void name(void)

extern ortrace_env env;
extern ortrace_pool pool;
extern ortrace_key key;
extern atomic_int destroyed;
extern sem_t gate;

void pass_gate(void);
int block(void *unused);
int identity(void *value);
int run_on(ortrace_pool on, int (*task)(void *), void *arg);
void set_up(void);
