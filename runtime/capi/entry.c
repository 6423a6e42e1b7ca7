//go:build linux && cgo

// The public functions. Each notes its caller, refuses what must not reach Go,
// and calls its Go half.

#include <pthread.h>
#include <stdio.h>

#include "../internal/native/native.h"
#include "_cgo_export.h"

// It is another package's, and cgo first links each package by itself.
#pragma weak ortrace_rt_record

static __thread uintptr_t caller;
static __thread char last_error[256];
static int forked;

// Only the forking thread lives on in the child, so any Go lock may stay held.
static void note_fork(void) { forked = 1; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

static ortrace_status fail(ortrace_status status, const char *function, const char *text) {
  snprintf(last_error, sizeof last_error, "%s: %s", function, text);
  return status;
}

// A macro, so that the return address is the host's.
#define ENTER()                                                                    \
  do {                                                                             \
    if (forked) return fail(ORTRACE_FORKED, __func__, "called in a forked child"); \
    caller = (uintptr_t)__builtin_return_address(0);                               \
  } while (0)

#define REQUIRE(pointer) \
  if (!(pointer)) return fail(ORTRACE_INVALID, __func__, #pointer " is NULL")

// Go leaks its state for a thread that calls in during libc's last round of key
// destructors, so a detached thread is turned away here.
#define REQUIRE_NOT_DETACHED() \
  if (ortrace_rt_record() == ORTRACE_RT_DETACHED) return fail(ORTRACE_DETACHED, __func__, "the thread has detached")

#define RESULT(pointer) \
  REQUIRE(pointer);     \
  *(pointer) = (__typeof__(*(pointer))){0}

const char *ortrace_last_error(void) { return last_error; }

ortrace_status ortrace_thread_start(const ortrace_thread_options *options, rt_run run, void *arg,
                                    ortrace_thread *thread) {
  RESULT(thread);
  REQUIRE(run);
  ENTER();
  return rtThreadStart((ortrace_thread_options *)options, run, (uintptr_t)arg, thread);
}

ortrace_status ortrace_thread_join(ortrace_thread thread) {
  if (!thread.id) return ORTRACE_OK;
  ENTER();
  return rtThreadJoin(thread);
}

const struct OrtCustomHandleType *ortrace_ort_create_thread(void *options, rt_run run, void *arg) {
  ortrace_thread thread;
  ortrace_thread_start(options, run, arg, &thread);
  return (const struct OrtCustomHandleType *)(uintptr_t)thread.id;
}

void ortrace_ort_join_thread(const struct OrtCustomHandleType *thread) {
  ortrace_thread_join((ortrace_thread){(uintptr_t)thread});
}

ortrace_status ortrace_key_create(ortrace_env env, rt_run destroy, ortrace_key *key) {
  RESULT(key);
  ENTER();
  return rtKeyCreate(env, destroy, key);
}

ortrace_status ortrace_key_get(ortrace_key key, void **value) {
  RESULT(value);
  REQUIRE_NOT_DETACHED();
  ENTER();
  uintptr_t stored = 0;
  ortrace_status status = rtKeyGet(key, &stored);
  *value = (void *)stored;
  return status;
}

ortrace_status ortrace_key_set(ortrace_key key, void *value) {
  REQUIRE_NOT_DETACHED();
  ENTER();
  return rtKeySet(key, (uintptr_t)value);
}

ortrace_status ortrace_key_close(ortrace_key key) {
  if (!key.id) return ORTRACE_OK;
  ENTER();
  return rtKeyClose(key);
}

ortrace_status ortrace_pool_create(const ortrace_pool_options *options, ortrace_pool *pool) {
  RESULT(pool);
  ENTER();
  return rtPoolCreate((ortrace_pool_options *)options, pool);
}

ortrace_status ortrace_pool_close(ortrace_pool pool) {
  if (!pool.id) return ORTRACE_OK;
  ENTER();
  return rtPoolClose(pool);
}

ortrace_status ortrace_pool_submit(ortrace_pool pool, rt_task run, void *arg, ortrace_task *task) {
  if (task) task->id = 0;
  REQUIRE(run);
  ENTER();
  return rtPoolSubmit(pool, run, (uintptr_t)arg, task);
}

ortrace_status ortrace_task_cancel(ortrace_task task) {
  ENTER();
  return rtTaskCancel(task);
}

ortrace_status ortrace_task_wait(ortrace_task task, int *result) {
  ENTER();
  return rtTaskWait(task, result);
}

ortrace_status ortrace_pool_parallel_for(ortrace_pool pool, size_t n, size_t grain, rt_body body, void *arg) {
  REQUIRE(body);
  ENTER();
  return rtParallelFor(pool, n, grain, body, (uintptr_t)arg);
}

ortrace_status ortrace_env_acquire(const ortrace_pool_options *pools, size_t count, ortrace_env *env) {
  RESULT(env);
  ENTER();
  return rtEnvAcquire((ortrace_pool_options *)pools, count, env);
}

ortrace_status ortrace_env_release(ortrace_env env) {
  if (!env.id) return ORTRACE_OK;
  ENTER();
  return rtEnvRelease(env);
}

ortrace_status ortrace_env_pool(ortrace_env env, const char *name, ortrace_pool *pool) {
  RESULT(pool);
  ENTER();
  return rtEnvPool(env, (char *)name, pool);
}

ortrace_status ortrace_session_create(ortrace_env env, const ortrace_pool_options *pools, size_t count,
                                      ortrace_session *session) {
  RESULT(session);
  ENTER();
  return rtSessionCreate(env, (ortrace_pool_options *)pools, count, session);
}

ortrace_status ortrace_session_release(ortrace_session session) {
  if (!session.id) return ORTRACE_OK;
  ENTER();
  return rtSessionRelease(session);
}

ortrace_status ortrace_session_pool(ortrace_session session, const char *name, ortrace_pool *pool) {
  RESULT(pool);
  ENTER();
  return rtSessionPool(session, (char *)name, pool);
}

ortrace_status ortrace_await_teardown(void) {
  ENTER();
  return rtAwaitTeardown();
}

// The rest is called from Go.

uintptr_t rt_caller(void) { return caller; }

void rt_set_error(const char *text, int size) { snprintf(last_error, sizeof last_error, "%.*s", size, text); }

void rt_call(rt_run run, uintptr_t arg) { run((void *)arg); }
int rt_call_task(rt_task run, uintptr_t arg) { return run((void *)arg); }
int rt_call_body(rt_body body, uintptr_t arg, size_t lo, size_t hi) { return body((void *)arg, lo, hi); }

rt_hooks rt_hooks_of(const ortrace_thread_options *options) {
  return (rt_hooks){options->create, options->join, (uintptr_t)options->context};
}

static void host_thread(void *run) { rtHostRun((uintptr_t)run); }

uintptr_t rt_host_create(rt_hooks hooks, uintptr_t run) {
  return (uintptr_t)hooks.create((void *)hooks.context, host_thread, (void *)run);
}

void rt_host_join(rt_hooks hooks, uintptr_t thread) { hooks.join((void *)hooks.context, (void *)thread); }
