//go:build linux && cgo

// Joinable threads, made by libc or by the host's hooks.

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "core.h"

enum { MIN_STACK = 64 << 10 }; // leaves room for Go's scheduler, which runs on this stack

struct thread {
  enum otr_kind kind;
  void (*run)(void *);
  void *arg;
  ortrace_thread_options options; // its pointers last until the thread has reported
  pthread_t pthread;
  void *hosted;

  // These are under otr.lock.
  uint64_t who;  // set when the thread reports
  int error;     // why it cannot run
  bool unplaced; // the error is about its CPUs
  bool created, returned, joining;
};

static ortrace_status check(const ortrace_thread_options *o) {
  if (!otr_unreserved(o->reserved)) return otr_fail(ORTRACE_INVALID, "the options' reserved fields are not zero");
  if (!o->create != !o->join) return otr_fail(ORTRACE_INVALID, "the create and join hooks come as a pair");
  if (o->stack_size && o->create) {
    return otr_fail(ORTRACE_INVALID, "a stack size cannot be applied to a thread that the host makes");
  }
  if (o->stack_size && (o->stack_size < MIN_STACK || o->stack_size > PTRDIFF_MAX)) {
    return otr_fail(ORTRACE_INVALID, "stack size %td is below the minimum of %d", (ptrdiff_t)o->stack_size, MIN_STACK);
  }
  if (o->cpu_count > OTR_MAX_COUNT) {
    return otr_fail(ORTRACE_INVALID, "%zu cpus is more than %d", o->cpu_count, OTR_MAX_COUNT);
  }
  if (o->cpu_count && !o->cpus) return otr_fail(ORTRACE_INVALID, "cpus is NULL, but its count is %zu", o->cpu_count);
  for (size_t i = 0; i < o->cpu_count; i++) {
    if (o->cpus[i] >= 0 && o->cpus[i] < CPU_SETSIZE) continue;
    return otr_fail(ORTRACE_INVALID, "CPU %d is not between 0 and %d", o->cpus[i], CPU_SETSIZE - 1);
  }
  return ORTRACE_OK;
}

// Copies at most so many bytes of a name, and no part of a UTF-8 sequence. Returns how many it copied.
size_t otr_cut_name(char *to, const char *name, size_t room) {
  size_t size = strnlen(name, room);
  while (size && (name[size] & 0xc0) == 0x80) size--;
  memcpy(to, name, size);
  to[size] = '\0';
  return size;
}

// Runs on the new thread, so that it serves the host's threads too.
static int apply(const ortrace_thread_options *o) {
  if (*o->name) {
    char name[OTR_MAX_NAME + 1];
    otr_cut_name(name, o->name, OTR_MAX_NAME);
    prctl(PR_SET_NAME, name);
  }
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (size_t i = 0; i < o->cpu_count; i++) CPU_SET(o->cpus[i], &cpus);
  return o->cpu_count && sched_setaffinity(0, sizeof cpus, &cpus) ? errno : 0;
}

static void live(void *arg) {
  struct thread *t = arg;
  unsigned forks = otr.forks;
  int error = apply(&t->options);
  otr_lock();
  t->unplaced = error;
  if (!error) error = otr_attach();
  t->error = error;
  t->who = otr_who();
  otr_wake(t);
  otr_unlock();
  if (!error) t->run(t->arg);
  if (forks != otr.forks) return;
  otr_lock();
  t->returned = true;
  otr_wake(t);
  otr_unlock();
}

static void enter(void *t) { otr_live(live, t); }

static void *thread_main(void *t) {
  enter(t);
  return NULL;
}

static ortrace_status create(struct thread *t) {
  const ortrace_thread_options *o = &t->options;
  if (o->create) {
    t->hosted = o->create(o->context, enter, t);
    if (t->hosted) return ORTRACE_OK;
    return otr_fail(ORTRACE_FAILED, "cannot start thread \"%.60s\": the host's hook refused", o->name);
  }
  pthread_attr_t attr;
  pthread_attr_init(&attr);
  int error = o->stack_size ? pthread_attr_setstacksize(&attr, o->stack_size) : 0;
  if (!error) error = pthread_create(&t->pthread, &attr, thread_main, t);
  pthread_attr_destroy(&attr);
  return error ? otr_refused(error, "start thread", o->name) : ORTRACE_OK;
}

// The id is stored before the thread starts, so that the thread may read its own handle.
ortrace_status otr_thread_start(const ortrace_thread_options *options, void (*run)(void *), void *arg, uint64_t *id,
                                uint64_t *who) {
  ortrace_thread_options o = options ? *options : (ortrace_thread_options){0};
  if (!o.name) o.name = "";
  ortrace_status status = check(&o);
  if (status) return status;

  otr_lock();
  struct thread *t = malloc(sizeof *t);
  uint64_t new_id = t ? otr_table_add(&otr.objects, t) : 0;
  if (!new_id) {
    free(t);
    otr_unlock();
    return otr_refused(ENOMEM, "start thread", o.name);
  }
  *t = (struct thread){.kind = OTR_THREAD, .run = run, .arg = arg, .options = o};
  status = otr_keys_hold();
  if (!status) {
    *id = new_id;
    otr_unlock();
    status = create(t);
    otr_lock();
    if (status) otr_keys_drop();
  }
  if (status) {
    otr_forget(new_id);
    otr_unlock();
    *id = 0;
    return status;
  }
  while (!t->who) otr_block((struct otr_wait){.subject = t});
  int error = t->error;
  char step[64] = "attach thread";
  if (t->unplaced) snprintf(step, sizeof step, "use CPUs [%d%s] for thread", *o.cpus, o.cpu_count > 1 ? " ..." : "");
  *who = t->who;
  t->created = true;
  otr_wake(t);
  otr_unlock();
  if (!error) return ORTRACE_OK;
  otr_thread_join(new_id, true);
  *id = 0;
  return otr_refused(error, step, o.name);
}

// Waits for the thread's destructors, in a call that cannot be broken off. It is listed all the same, so that a
// destructor that waits for this thread is refused.
static ortrace_status await_exit(struct thread *t, struct otr_wait wait) {
  unsigned forks = otr.forks;
  otr_wait_begin(&wait);
  if (!wait.refused) {
    int cancellation;
    otr_unlock();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (t->hosted) t->options.join(t->options.context, t->hosted);
    else pthread_join(t->pthread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    otr_lock();
    if (forks != otr.forks) return otr_forked();
  }
  otr_wait_end(&wait);
  return wait.refused ? ORTRACE_DEADLOCK : ORTRACE_OK;
}

static ortrace_status join(uint64_t id, bool patient) {
  struct thread *t = otr_find(OTR_THREAD, id);
  if (t && t->who == otr_who() && !t->returned) return ORTRACE_DEADLOCK;
  if (!t || t->joining) return otr_stale("thread", id, id <= otr.objects.inherited);
  t->joining = true;
  struct otr_wait wait = {.subject = t, .on = t->who, .refusal = patient ? OTR_NEVER : OTR_JOIN_WAIT};
  ortrace_status status = ORTRACE_OK;
  while (!status && !(t->created && t->returned)) status = otr_block(wait);
  wait.if_exiting = t->hosted; // the host may have given its thread other work
  if (!status) status = await_exit(t, wait);
  t->joining = false;
  if (status) return status;
  otr_forget(id);
  otr_keys_drop();
  return ORTRACE_OK;
}

ortrace_status otr_thread_join(uint64_t id, bool patient) {
  otr_lock();
  ortrace_status status = join(id, patient);
  otr_unlock();
  return status;
}

ortrace_status ortrace_thread_start(const ortrace_thread_options *options, void (*run)(void *), void *arg,
                                    ortrace_thread *thread) {
  OTR_RESULT(thread);
  OTR_REQUIRE(run);
  uint64_t who;
  return otr_thread_start(options, run, arg, &thread->id, &who);
}

ortrace_status ortrace_thread_join(ortrace_thread thread) {
  ortrace_status status = thread.id ? otr_thread_join(thread.id, false) : ORTRACE_OK;
  return status == ORTRACE_DEADLOCK ? otr_fail(status, "the thread would wait for itself") : status;
}

const struct OrtCustomHandleType *ortrace_ort_create_thread(void *options, void (*run)(void *), void *arg) {
  ortrace_thread thread;
  ortrace_thread_start(options, run, arg, &thread);
  return (const struct OrtCustomHandleType *)(uintptr_t)thread.id;
}

void ortrace_ort_join_thread(const struct OrtCustomHandleType *thread) {
  ortrace_thread_join((ortrace_thread){(uintptr_t)thread});
}
