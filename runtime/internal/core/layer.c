//go:build linux && cgo

// The C side of the Go layer, which is no part of the C library.

#include "_cgo_export.h"
#include "core.h"

// A goroutine stays on one thread for as long as it is in a loop, so that thread can hold values until the loop ends.
static _Thread_local int loop_depth;
static _Thread_local bool attached_in_loop;

static ortrace_status admit(void) {
  if (ortraceForeign()) return ORTRACE_OK;
  attached_in_loop = loop_depth > 0;
  return attached_in_loop ? ORTRACE_OK : OTR_GO_GOROUTINE;
}

// Go makes a pthread key of its own at the first call from C, to give up its state for a thread that exits. libc runs
// destructors in key order, so a key made before that one can call Go in any round without leaking that state. The
// hold is never dropped, as Go code is never unloaded.
__attribute__((constructor)) static void install(void) {
  otr_layer = (struct otr_layer){ortraceEnter, admit, ortraceMade, ortraceGone, ortraceProcessors, ortraceDrain};
  otr_keys_hold();
}

static void run_thread(void *run) { ortraceRun((uintptr_t)run); }
static void destroy(void *value) { ortraceDestroy((uintptr_t)value); }

static int run_task(void *run) {
  ortraceRun((uintptr_t)run);
  return 0;
}

static void *create(void *spawn, otr_go_function run, void *arg) {
  return (void *)ortraceSpawn(*(uintptr_t *)spawn, run, arg);
}

static void join(void *spawn, void *run) {
  (void)spawn;
  ortraceRun((uintptr_t)run);
}

void otr_go_call(otr_go_function function, void *arg) { function(arg); }
void otr_go_set_caller(uintptr_t caller) { otr_self.caller = caller; }
int otr_go_cause(void) { return otr_self.cause; }

void otr_go_set_hooks(ortrace_thread_options *options) {
  options->create = create;
  options->join = join;
}

otr_go_result otr_go_start(const ortrace_thread_options *options, uintptr_t run) {
  ortrace_thread thread;
  ortrace_status status = ortrace_thread_start(options, run_thread, (void *)run, &thread);
  return (otr_go_result){status, .id = thread.id};
}

ortrace_status otr_go_key_create(ortrace_env env, ortrace_key *key) { return ortrace_key_create(env, destroy, key); }

otr_go_result otr_go_key_get(ortrace_key key) {
  void *value;
  ortrace_status status = ortrace_key_get(key, &value);
  return (otr_go_result){status, .value = (uintptr_t)value};
}

otr_go_result otr_go_key_swap(ortrace_key key, uintptr_t value) {
  void *swapped = (void *)value;
  ortrace_status status = otr_key_swap(key, &swapped);
  return (otr_go_result){status, .value = (uintptr_t)swapped};
}

otr_go_result otr_go_submit(ortrace_pool pool, uintptr_t run) {
  ortrace_task task = {0};
  ortrace_status status = otr_submit(pool, run_task, (void *)run, true, &task);
  return (otr_go_result){status, .id = task.id};
}

// A thread that others may wait for sleeps in the core, where deadlocks are seen. Any other goroutine only spins here.
ortrace_status otr_go_wait(ortrace_task task) {
  return otr_task_wait(task, NULL, otr_self.record || otr_self.dying.id);
}

ortrace_status otr_go_loop(ortrace_pool pool, size_t n, size_t grain, uintptr_t loop) {
  loop_depth++;
  ortrace_status status = otr_loop(pool, n, grain, (struct otr_body){.arg = (void *)loop});
  if (--loop_depth == 0 && attached_in_loop) {
    attached_in_loop = false;
    otr_detach_early();
  }
  return status;
}

size_t otr_go_count_threads(void) {
  size_t count = 0;
  otr_lock();
  for (struct otr_link *r = otr.records.next; r != &otr.records; r = r->next) count++;
  otr_unlock();
  return count;
}

size_t otr_go_count_keys(void) { return otr.keys.count; }
