// A plugin that holds the Env from its constructor to its destructor. unload.c loads it.
#include <ortrace_rt.h>
#include <stdlib.h>

#include "check.h"

static ortrace_env env;
static ortrace_pool pool;
static ortrace_key key;

// A value is a function of the host's.
static void destroy(void *value) { ((void (*)(void))value)(); }
static int set(void *value) { return ortrace_key_set(key, value); }

void plugin_use(void (*destroyed)(void)) {
  ortrace_task task;
  OK(set((void *)destroyed));
  OK(ortrace_pool_submit(pool, set, NULL, &task) || ortrace_task_wait(task, NULL));
}

__attribute__((constructor)) static void load(void) {
  OK(ortrace_env_acquire(&(ortrace_pool_options){.workers = 1, .spin_us = -1}, 1, &env));
  OK(ortrace_env_pool(env, NULL, &pool) || ortrace_key_create(env, destroy, &key));
}

__attribute__((destructor)) static void unload(void) { OK(ortrace_env_release(env)); }
