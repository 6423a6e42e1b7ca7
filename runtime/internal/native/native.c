//go:build linux && cgo

#include "native.h"

#include "_cgo_export.h"

// These have no destructors, so libc keeps them readable until the last key
// destructor has returned. The key's own slot cannot stand in for them: libc
// clears it before it calls the destructor.
static __thread uintptr_t record, worker;

static pthread_key_t record_key;
static int key_error;
static int forked;

static void ortrace_rt_detach(void *value) {
  // The child of a fork has the Go runtime's locks but none of its threads.
  if (!forked) ortraceDetach((uintptr_t)value);
  record = ORTRACE_RT_DETACHED;
}

static void note_fork(void) { forked = 1; }

// Go makes a key of its own at the first call from C, to give up its state for
// a thread that exits. libc runs destructors in key order, so a key made before
// that one can call Go in any round without leaking that state. The key is
// never deleted, as Go code is never unloaded.
__attribute__((constructor)) static void ortrace_rt_create_key(void) {
  key_error = pthread_key_create(&record_key, ortrace_rt_detach);
  pthread_atfork(NULL, NULL, note_fork);
}

int ortrace_rt_attach(uintptr_t value) {
  int error = key_error ? key_error : pthread_setspecific(record_key, (void *)value);
  if (!error) record = value;
  return error;
}

uintptr_t ortrace_rt_record(void) { return record; }
void ortrace_rt_set_worker(uintptr_t value) { worker = value; }
uintptr_t ortrace_rt_worker(void) { return worker; }

static void *ortrace_rt_thread(void *run) {
  ortraceRun((uintptr_t)run);
  return NULL;
}

int ortrace_rt_spawn(pthread_t *thread, size_t stack, uintptr_t run) {
  pthread_attr_t attr;
  int error = pthread_attr_init(&attr);
  if (error) return error;
  if (stack) error = pthread_attr_setstacksize(&attr, stack);
  if (!error) error = pthread_create(thread, &attr, ortrace_rt_thread, (void *)run);
  pthread_attr_destroy(&attr);
  return error;
}

int ortrace_rt_join(pthread_t thread) { return pthread_join(thread, NULL); }
int ortrace_rt_is_self(pthread_t thread) { return pthread_equal(thread, pthread_self()); }
