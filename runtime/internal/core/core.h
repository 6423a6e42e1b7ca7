// What the files of the core share. The prefix otr_ keeps these names apart from a host's in a static link.
//
// All state is in `otr`, and all zeros is its starting value: loading the library sets nothing up, and the child of a
// fork starts afresh by clearing it. Locks are taken in the order construction, lock, outlet, intake. Only
// construction is ever held while the host's code runs.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ortrace_rt.h"

// ThreadSanitizer cannot see the atomics of a library that was built without it, so a host that has it is told.
#ifdef OTR_GO // Go's race detector has functions of these names, which crash if C calls them.
static void (*const __tsan_acquire)(void *), (*const __tsan_release)(void *);
#else
void __tsan_acquire(void *address) __attribute__((weak));
void __tsan_release(void *address) __attribute__((weak));
#endif
static inline void otr_acquired(void *address) { if (__tsan_acquire) __tsan_acquire(address); }
static inline void otr_releasing(void *address) { if (__tsan_release) __tsan_release(address); }

#pragma GCC visibility push(hidden)

enum {
  OTR_APART = 128, // bytes: a cache line, and the one that processors fetch with it
  OTR_SHARDS = 16,
  OTR_CACHED_KEYS = 16,
  OTR_MAX_LOOPS = 64, // bounds what a worker polls; further loops run on their callers
  OTR_MAX_COUNT = 1024, // bounds the arrays in options, so that a wild count is refused and not read
  OTR_MAX_NAME = 15,
};

// A circular list, whose head is a link too. A link is the first member of what it links.
struct otr_link { struct otr_link *next, *prev; };
static inline void otr_clear(struct otr_link *link) { link->next = link->prev = link; }
static inline bool otr_empty(const struct otr_link *list) { return list->next == list; }
static inline void otr_append(struct otr_link *list, struct otr_link *link) {
  *link = (struct otr_link){list, list->prev};
  list->prev = list->prev->next = link;
}
static inline void otr_unlink(struct otr_link *link) {
  link->prev->next = link->next;
  link->next->prev = link->prev;
  otr_clear(link);
}

// state.c

struct otr_table {
  struct otr_slot { uint64_t id; void *object; } *slots;
  size_t capacity, count;
  uint64_t latest, inherited; // the highest id given out, and the highest before the last fork
};
uint64_t otr_table_add(struct otr_table *table, void *object); // 0 without memory
void otr_table_remove(struct otr_table *table, uint64_t id);
void otr_table_trim(struct otr_table *table);
static inline void *otr_table_find(const struct otr_table *table, uint64_t id) {
  const struct otr_slot *slot = table->slots ? &table->slots[id & (table->capacity - 1)] : NULL;
  return slot && slot->id == id ? slot->object : NULL;
}

// A shard has the locks of some pools and the tasks submitted to them. Being static, it can be locked through a handle
// whose object is long gone.
struct otr_shard {
  alignas(OTR_APART) pthread_mutex_t intake;
  struct otr_pool *pools;
  struct otr_table tasks;
  struct otr_link *spare_tasks;
  size_t spare_count;
  alignas(OTR_APART) pthread_mutex_t outlet;
};

extern struct otr_state {
  _Atomic uintptr_t key_epoch; // changes when a key closes
  unsigned forks;
  alignas(OTR_APART) pthread_mutex_t construction, lock; // the lock guards all up to the shards
  struct otr_table objects, keys;
  struct otr_scope *env;
  struct otr_wait *waits;
  struct otr_job *jobs;
  struct otr_link records;
  size_t key_holds;
  uint64_t record_era;
  atomic_uint arriving;
  struct otr_shard shards[OTR_SHARDS];
} otr;

extern _Thread_local struct otr_self {
  uintptr_t key_epoch; // of the cache
  struct otr_slot cache[OTR_CACHED_KEYS], dying;
  struct otr_record *record;
  uint64_t record_era, who;
  bool exiting, detached;
  bool crowded;          // it last woke on the processor of the thread that woke it
  struct otr_pool *pool; // whose worker this is
  uintptr_t caller;      // the Go layer's stand-in for the next return address
  int cause;             // the errno behind the error, or 0
  char error[160];
} otr_self;

// The indices of a loop that are still to be claimed. loop.go mirrors this.
struct otr_range {
  atomic_size_t next;
  size_t end, grain;
};

// What the Go layer adds. All are NULL in the C library.
extern struct otr_layer {
  void (*enter)(void (*run)(void *), void *arg); // runs the whole life of a thread
  ortrace_status (*admit)(void);                 // may keep a thread from attaching
  void (*made)(uint64_t id, int workers);        // of an Env, a session or a pool
  void (*gone)(uint64_t id);
  int (*processors)(void);
  bool (*drain)(void *loop, void *range); // runs the chunks of a body that has no C function
} otr_layer;
static inline void otr_live(void (*run)(void *), void *arg) { otr_layer.enter ? otr_layer.enter(run, arg) : run(arg); }

enum otr_kind { OTR_THREAD, OTR_ENV, OTR_REFERENCE, OTR_SESSION }; // the first member of all in otr.objects
void *otr_find(enum otr_kind kind, uint64_t id);
void otr_forget(uint64_t id);
uintptr_t otr_who(void);
uintptr_t otr_caller(void *return_address);
ortrace_status otr_fail(ortrace_status status, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));
ortrace_status otr_refused(int cause, const char *what, const char *name);
ortrace_status otr_stale(const char *kind, uint64_t id, bool inherited);
ortrace_status otr_forked(void);

#define OTR_CALLER() otr_caller(__builtin_return_address(0))
#define OTR_REQUIRE(pointer) \
  if (!(pointer)) return otr_fail(ORTRACE_INVALID, "%s: %s is NULL", __func__, #pointer)
#define OTR_RESULT(pointer) \
  OTR_REQUIRE(pointer);     \
  memset(pointer, 0, sizeof *(pointer))

static inline void otr_lock(void) { pthread_mutex_lock(&otr.lock); }
static inline void otr_unlock(void) { pthread_mutex_unlock(&otr.lock); }
static inline bool otr_unreserved(const uintptr_t r[4]) { return !(r[0] | r[1] | r[2] | r[3]); }

// marker.c

enum otr_marker {
  OTR_ENV_CREATE, OTR_ENV_RELEASE, OTR_ENV_DESTROY,
  OTR_SESSION_CREATE, OTR_SESSION_RELEASE, OTR_SESSION_DESTROY,
  OTR_POOL_CREATE, OTR_POOL_RELEASE, OTR_POOL_DESTROY, OTR_POOL_WORKER,
  OTR_THREAD_ATTACH, OTR_THREAD_DETACH,
};
void otr_mark(enum otr_marker marker, uint64_t id, uint64_t owner, uint64_t caller);

// wait.c. The functions on waits need otr.lock.

// Of the waits in a deadlock, the one that comes last here is refused.
enum otr_refusal { OTR_NEVER, OTR_KEY_WAIT, OTR_JOIN_WAIT, OTR_TASK_WAIT };

struct otr_wait {
  const void *subject;   // what otr_wake names; never read
  uint64_t on;           // the thread that can end the wait, if that is known,
  struct otr_task *task; // or else the task
  enum otr_refusal refusal;
  bool if_exiting; // `on` counts only once it is in its key destructors

  struct otr_wait *next;
  uint64_t who, errand;
  struct otr_pool *pool;
  pthread_cond_t *sleep; // NULL while the thread waits in libc or the host
  int waker_cpu;
  bool exiting, over, refused, seen;
};
ortrace_status otr_block(struct otr_wait wait);
void otr_wait_begin(struct otr_wait *wait);
void otr_wait_end(struct otr_wait *wait);
void otr_wake(const void *subject);

// A teardown that is not patient may stop with ORTRACE_DEADLOCK, and can then be called again to do the rest.
typedef ortrace_status otr_teardown(void *object, bool patient);
ortrace_status otr_tear_down(otr_teardown *teardown, void *object, bool in_background);

// thread.c

ortrace_status otr_thread_start(const ortrace_thread_options *options, void (*run)(void *), void *arg, uint64_t *id,
                                uint64_t *who);
ortrace_status otr_thread_join(uint64_t id, bool patient);
size_t otr_cut_name(char *to, const char *name, size_t room);

// key.c. All but the last two need otr.lock.

ortrace_status otr_keys_hold(void);
void otr_keys_drop(void);
int otr_attach(void);
ortrace_status otr_key_create(struct otr_link *owner, void (*destroy)(void *), ortrace_key *key);
ortrace_status otr_keys_close(struct otr_link *owner);
void otr_keys_forked(void);
ortrace_status otr_key_swap(ortrace_key key, void **value);
void otr_detach_early(void);

// pool.c, task.c and loop.c

struct otr_pool {
  uint64_t id, owner, env;
  char *name;
  struct otr_shard *shard;
  struct otr_worker { struct otr_pool *pool; uint64_t thread, who; } *workers;
  int size, max_spinning;
  int64_t spin_ns;
  atomic_bool closing;
  struct otr_loop *_Atomic loops[OTR_MAX_LOOPS]; // filled from the front

  alignas(OTR_APART) struct otr_link inbox; // these are under the intake lock
  struct otr_pool *next;
  int started, sleeping, users;
  uint64_t busy_loops; // a bit for each
  bool drained;
  pthread_cond_t work;
  int joined; // this and the next are the closer's
  uintptr_t closer;

  alignas(OTR_APART) atomic_bool inbox_filled;
  alignas(OTR_APART) struct otr_link ready; // under the outlet lock
  atomic_bool ready_filled;
  alignas(OTR_APART) atomic_int spinning;
  atomic_int waker_cpu; // where work came from when a worker last had to be woken, or -1
};

struct otr_task {
  alignas(64) struct otr_link link;
  int (*run)(void *);
  void *arg;
  struct otr_pool *pool; // may be gone once the task has a runner
  uint64_t handle;
  _Atomic uintptr_t runner; // 0 while it is queued
  int result;
  uint16_t references; // its handle and its waiters, under the intake lock
  atomic_uchar state;
  unsigned char traits;
};

ortrace_status otr_pool_create(const ortrace_pool_options *options, uint64_t owner, uint64_t env, uintptr_t caller,
                               struct otr_pool **pool);
ortrace_status otr_pool_finish(void *pool, bool patient);
ortrace_status otr_pool_enter(ortrace_pool handle, struct otr_pool **pool);
void otr_pool_leave(struct otr_pool *pool);
void otr_pool_wake(struct otr_pool *pool, int count);

ortrace_status otr_submit(ortrace_pool pool, int (*run)(void *), void *arg, bool detached, ortrace_task *task);
ortrace_status otr_task_wait(ortrace_task task, int *result, bool may_sleep);
bool otr_task_done(void *task);
bool otr_run_next(struct otr_pool *pool);
void otr_run_now(uint64_t task);
void otr_shard_trim(struct otr_shard *shard);

struct otr_body {
  int (*chunk)(void *arg, size_t lo, size_t hi);
  void *arg;
};
ortrace_status otr_loop(ortrace_pool pool, size_t n, size_t grain, struct otr_body body);
bool otr_loop_offered(struct otr_pool *pool, int worker);
bool otr_loop_preparing(struct otr_pool *pool);
bool otr_loop_help(struct otr_pool *pool, int worker);

static inline void otr_relax(void) {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

// A shard's locks are held for far less time than it takes to fall asleep on one.
static inline void otr_grab(pthread_mutex_t *lock) {
  for (int tries = 0; tries < 16; tries++) {
    if (pthread_mutex_trylock(lock) == 0) return;
    for (int i = 0; i <= tries; i++) otr_relax();
  }
  pthread_mutex_lock(lock);
}

static inline int64_t otr_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

// Polls for about so many nanoseconds, and reports whether ready held. Most waits end before the clock is read.
static inline bool otr_spin(int64_t budget, bool (*ready)(void *), void *arg) {
  for (int64_t start = 0; budget > 0;) {
    for (int polls = 0; polls < 64; polls++) {
      if (ready(arg)) return true;
      otr_relax();
    }
    int64_t now = otr_now();
    if (!start) start = now;
    if (now - start > budget) break;
  }
  return ready(arg);
}

#pragma GCC visibility pop
