//go:build linux && cgo

// Tasks. A pool's queue has two halves with a lock each: submitters add to the inbox, and workers take from the ready
// list, which they refill with the whole inbox at once. A stream of small tasks thus crosses between processors in
// batches, and in order. Whoever takes a task out of the queue finishes it.

#include "core.h"

enum { DONE = 1, CANCELED = 2, AWAITED = 4 }; // states
enum { DETACHED = 1, SPINS = 2 };             // traits

enum {
  MAX_SPARE = 4096,
  BATCH = 16,
  // A waiter spins for less time than a worker. There may be any number, each on a processor that a worker needs.
  WAITER_SPIN_NS = 10000,
};

static struct otr_shard *shard_of(uint64_t handle) { return &otr.shards[handle % OTR_SHARDS]; }

// These five need the intake lock.

static struct otr_task *find(uint64_t handle) { return otr_table_find(&shard_of(handle)->tasks, handle / OTR_SHARDS); }

static struct otr_task *take_spare(struct otr_shard *shard) {
  struct otr_link *spare = shard->spare_tasks;
  if (!spare) return aligned_alloc(alignof(struct otr_task), sizeof(struct otr_task));
  shard->spare_tasks = spare->next;
  shard->spare_count--;
  return (struct otr_task *)spare;
}

void otr_shard_trim(struct otr_shard *shard) {
  size_t keep = shard->pools ? MAX_SPARE : 0;
  while (shard->spare_count > keep) free(take_spare(shard));
  if (!keep) otr_table_trim(&shard->tasks);
}

static void unreference(struct otr_shard *shard, struct otr_task *t) {
  if (--t->references) return;
  t->link.next = shard->spare_tasks;
  shard->spare_tasks = &t->link;
  shard->spare_count++;
  otr_shard_trim(shard);
}

static void release_handle(uint64_t handle) {
  struct otr_task *t = find(handle);
  if (!t) return;
  otr_table_remove(&shard_of(handle)->tasks, handle / OTR_SHARDS);
  unreference(shard_of(handle), t);
}

static ortrace_status stale_task(uint64_t handle) {
  return otr_stale("task", handle, handle / OTR_SHARDS <= shard_of(handle)->tasks.inherited);
}

// A detached task releases its own handle when it is done.
ortrace_status otr_submit(ortrace_pool pool, int (*run)(void *), void *arg, bool detached, ortrace_task *task) {
  struct otr_pool *p;
  ortrace_status status = otr_pool_enter(pool, &p);
  if (status) return status;
  struct otr_shard *shard = p->shard;
  struct otr_task *t = take_spare(shard);
  uint64_t id = t ? otr_table_add(&shard->tasks, t) : 0;
  if (id) {
    task->id = id * OTR_SHARDS + pool.id % OTR_SHARDS;
    *t = (struct otr_task){.run = run, .arg = arg, .pool = p, .handle = task->id, .references = 1};
    t->traits = (detached ? DETACHED : 0) | (p->spin_ns > 0 ? SPINS : 0);
    if (otr_empty(&p->inbox)) atomic_store_explicit(&p->inbox_filled, true, memory_order_relaxed);
    otr_append(&p->inbox, &t->link);
    otr_pool_wake(p, 1);
  } else {
    free(t);
  }
  pthread_mutex_unlock(&shard->intake);
  return id ? ORTRACE_OK : otr_fail(ORTRACE_FAILED, "no memory for a task");
}

ortrace_status ortrace_pool_submit(ortrace_pool pool, int (*run)(void *), void *arg, ortrace_task *task) {
  if (task) task->id = 0;
  OTR_REQUIRE(run);
  return otr_submit(pool, run, arg, !task, task ? task : &(ortrace_task){0});
}

// A waiter may free the task as soon as it is done.
static void finish(struct otr_task *t, unsigned char state) {
  uint64_t handle = t->handle;
  bool detached = t->traits & DETACHED;
  otr_releasing(t);
  if (atomic_exchange(&t->state, state) & AWAITED) {
    otr_lock();
    otr_wake(t);
    otr_unlock();
  }
  if (!detached) return;
  otr_grab(&shard_of(handle)->intake);
  release_handle(handle);
  pthread_mutex_unlock(&shard_of(handle)->intake);
}

static void run(struct otr_task *t) {
  unsigned forks = otr.forks;
  t->result = t->run(t->arg);
  if (forks == otr.forks) finish(t, DONE);
}

// Needs the outlet lock, and the intake lock unless the task is known to be in the ready list.
static void dequeue(struct otr_task *t) {
  otr_unlink(&t->link);
  atomic_store_explicit(&t->runner, otr_who(), memory_order_relaxed);
  if (otr_empty(&t->pool->ready)) atomic_store_explicit(&t->pool->ready_filled, false, memory_order_relaxed);
}

static void refill(struct otr_pool *p) {
  otr_grab(&p->shard->intake);
  if (!otr_empty(&p->inbox)) {
    // The ready list's head takes the inbox's place in its circle.
    otr_append(&p->inbox, &p->ready);
    otr_unlink(&p->inbox);
    atomic_store_explicit(&p->ready_filled, true, memory_order_relaxed);
  }
  atomic_store_explicit(&p->inbox_filled, false, memory_order_release);
  pthread_mutex_unlock(&p->shard->intake);
}

// Runs the oldest task, and reports whether there was one.
bool otr_run_next(struct otr_pool *p) {
  if (!p->ready_filled && !p->inbox_filled) return false;
  otr_grab(&p->shard->outlet);
  if (otr_empty(&p->ready)) refill(p);
  struct otr_task *t = otr_empty(&p->ready) ? NULL : (struct otr_task *)p->ready.next;
  if (t) dequeue(t);
  pthread_mutex_unlock(&p->shard->outlet);
  if (t) run(t);
  return t;
}

// Takes a task out of turn if it is still queued. Returns whether the handle is valid.
static bool withdraw(uint64_t handle, struct otr_task **withdrawn) {
  struct otr_shard *shard = shard_of(handle);
  otr_grab(&shard->outlet);
  otr_grab(&shard->intake);
  struct otr_task *t = find(handle);
  *withdrawn = t && !t->runner ? t : NULL;
  if (*withdrawn) dequeue(t);
  pthread_mutex_unlock(&shard->intake);
  pthread_mutex_unlock(&shard->outlet);
  return t;
}

// Runs a task of the calling worker's pool, unless somebody has begun it.
void otr_run_now(uint64_t task) {
  struct otr_task *t;
  withdraw(task, &t);
  if (t) run(t);
}

ortrace_status ortrace_task_cancel(ortrace_task task) {
  struct otr_task *t;
  if (!withdraw(task.id, &t)) return stale_task(task.id);
  if (t) finish(t, DONE | CANCELED);
  return ORTRACE_OK;
}

bool otr_task_done(void *task) { return ((struct otr_task *)task)->state & DONE; }

// A worker runs the awaited task itself if it can. It runs no other meanwhile, short of a deadlock: that one might
// need a lock that the task beneath it holds.
static ortrace_status await(struct otr_task *t, bool may_sleep, bool in_batch) {
  unsigned forks = otr.forks;
  if (t->pool == otr_self.pool) otr_run_now(t->handle);
  if (forks != otr.forks) return otr_forked();
  // A spin only holds up a worker that shares this processor, and a sleeper preempts it at the end of every task. A
  // yield lets it run them all, but may hand a whole time slice to another program, so it takes a batch to pay.
  bool crowded = may_sleep && otr_self.crowded;
  if (crowded && in_batch && !otr_task_done(t)) sched_yield();
  if (otr_spin(t->traits & SPINS && !crowded ? WAITER_SPIN_NS : 0, otr_task_done, t)) return ORTRACE_OK;
  if (!may_sleep) return ORTRACE_FAILED;
  ortrace_status status = ORTRACE_OK;
  otr_lock();
  while (!status && !(atomic_fetch_or(&t->state, AWAITED) & DONE)) {
    status = otr_block((struct otr_wait){.subject = t, .task = t, .refusal = OTR_TASK_WAIT});
  }
  otr_unlock();
  return status == ORTRACE_DEADLOCK ? otr_fail(status, "the task is waiting for this thread") : status;
}

ortrace_status otr_task_wait(ortrace_task task, int *result, bool may_sleep) {
  struct otr_shard *shard = shard_of(task.id);
  otr_grab(&shard->intake);
  struct otr_task *t = find(task.id);
  if (!t) {
    pthread_mutex_unlock(&shard->intake);
    return stale_task(task.id);
  }
  // The handle stays until the wait is over, so that another thread can cancel.
  t->references++;
  ortrace_status status = ORTRACE_OK;
  if (!otr_task_done(t)) {
    bool in_batch = shard->tasks.count >= BATCH;
    pthread_mutex_unlock(&shard->intake);
    status = await(t, may_sleep, in_batch);
    if (status == ORTRACE_FORKED) return status;
    otr_grab(&shard->intake);
  }
  if (!status) {
    otr_acquired(t);
    if (result) *result = t->result;
    if (t->state & CANCELED) status = otr_fail(ORTRACE_CANCELED, "the task was canceled before it began");
    release_handle(task.id);
  }
  unreference(shard, t);
  pthread_mutex_unlock(&shard->intake);
  return status;
}

ortrace_status ortrace_task_wait(ortrace_task task, int *result) { return otr_task_wait(task, result, true); }
