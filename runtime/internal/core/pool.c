//go:build linux && cgo

// The life of a pool and of its workers. task.c and loop.c have the work.

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "core.h"

enum { MAX_WORKERS = 4096, DEFAULT_SPIN_US = 100, IDLE_YIELD_NS = 3000 };

// Locks the intake of the pool's shard and returns the pool, if there is one.
static struct otr_pool *lock_pool(uint64_t id) {
  struct otr_shard *shard = &otr.shards[id % OTR_SHARDS];
  otr_grab(&shard->intake);
  struct otr_pool *p = shard->pools;
  while (p && p->id != id) p = p->next;
  return p;
}

static ortrace_status unlock_stale(uint64_t id) {
  pthread_mutex_unlock(&otr.shards[id % OTR_SHARDS].intake);
  return otr_stale("pool", id, id <= otr.objects.inherited);
}

// Finds a pool that takes work from this thread, and leaves its intake locked. A closing pool still takes work from
// its own workers, so that the tasks being drained can finish what they began.
ortrace_status otr_pool_enter(ortrace_pool handle, struct otr_pool **pool) {
  struct otr_pool *p = lock_pool(handle.id);
  *pool = p;
  return !p || (p->closing && otr_self.pool != p) ? unlock_stale(handle.id) : ORTRACE_OK;
}

// Ends one use of the pool, under its intake lock, and unlocks that. A loop may outlast the closing of its pool.
void otr_pool_leave(struct otr_pool *p) {
  struct otr_shard *shard = p->shard;
  if (--p->users == 0) {
    for (int i = 0; i < OTR_MAX_LOOPS; i++) free(p->loops[i]);
    pthread_cond_destroy(&p->work);
    free(p->workers);
    free(p->name);
    free(p);
    otr_shard_trim(shard);
  }
  pthread_mutex_unlock(&shard->intake);
}

// No wake-up is lost: work is published, and a worker takes its last look for it, under the intake lock.
void otr_pool_wake(struct otr_pool *p, int count) {
  if (!p->sleeping) return;
  atomic_store_explicit(&p->waker_cpu, sched_getcpu(), memory_order_relaxed);
  if (count >= p->sleeping) pthread_cond_broadcast(&p->work);
  else while (count--) pthread_cond_signal(&p->work);
}

static bool has_work(struct otr_worker *w) {
  struct otr_pool *p = w->pool;
  return otr_loop_offered(p, w - p->workers) || p->inbox_filled || p->ready_filled;
}

static bool has_news(void *worker) { return has_work(worker) || ((struct otr_worker *)worker)->pool->closing; }

// On a full machine a worker is woken on the processor that the work comes from, and would spin in its way. It goes
// on yielding until it finds that nobody else wants that processor.
static void give_way(struct otr_pool *p) {
  if (p->spin_ns <= 0 || p->waker_cpu < 0) return;
  int64_t start = otr_now();
  if (p->waker_cpu == sched_getcpu()) sched_yield();
  if (otr_now() - start < IDLE_YIELD_NS) p->waker_cpu = -1;
}

// One processor is left to whoever brings the work.
static bool spin(struct otr_worker *w) {
  struct otr_pool *p = w->pool;
  give_way(p);
  if (p->size <= p->max_spinning) return otr_spin(p->spin_ns, has_news, w);
  bool news = ++p->spinning <= p->max_spinning && otr_spin(p->spin_ns, has_news, w);
  p->spinning--;
  return news;
}

// Sleeps until there may be work. A closing pool is drained when all its workers are here, since nobody else can add
// any. Returns false then.
static bool rest(struct otr_worker *w) {
  struct otr_pool *p = w->pool;
  otr_grab(&p->shard->intake);
  if (!p->drained && !otr_loop_preparing(p) && !has_work(w)) {
    p->sleeping++;
    p->drained = p->closing && p->sleeping == p->started;
    if (p->drained) pthread_cond_broadcast(&p->work);
    else pthread_cond_wait(&p->work, &p->shard->intake);
    p->sleeping--;
  }
  bool drained = p->drained;
  pthread_mutex_unlock(&p->shard->intake);
  return !drained;
}

// In the child of a task that forked, the worker's thread ends when the task returns, as a plain thread would.
static void work(void *arg) {
  struct otr_worker *w = arg;
  struct otr_pool *p = w->pool;
  unsigned forks = otr.forks;
  otr_mark(OTR_POOL_WORKER, p->id, p->owner, 0);
  struct otr_pool *outer = otr_self.pool; // a host's hook may hand over a worker
  otr_self.pool = p;
  while (forks == otr.forks) {
    // One of each in turn, so that neither kind starves the other.
    bool helped = otr_loop_help(p, w - p->workers);
    if (forks != otr.forks || otr_run_next(p) || helped) continue;
    if (!p->closing && spin(w)) continue;
    if (!rest(w)) break;
  }
  if (forks == otr.forks) otr_self.pool = outer;
}

// Asks about the main thread, because the caller may be pinned to one processor.
static int processors(void) {
  if (otr_layer.processors) return otr_layer.processors();
  cpu_set_t cpus;
  return sched_getaffinity(getpid(), sizeof cpus, &cpus) ? (int)sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&cpus);
}

static struct otr_pool *allocate(const ortrace_pool_options *o, const char *name) {
  int spare = processors() - 1;
  int size = o->workers ? o->workers : spare > 0 ? spare : 1;
  struct otr_pool *p = aligned_alloc(OTR_APART, sizeof *p);
  struct otr_worker *workers = calloc(size, sizeof *workers);
  char *copy = strdup(name);
  if (!p || !workers || !copy) {
    free(p);
    free(workers);
    free(copy);
    return NULL;
  }
  *p = (struct otr_pool){.name = copy, .workers = workers, .size = size, .max_spinning = spare, .users = 1};
  if (spare > 0) p->spin_ns = INT64_C(1000) * (o->spin_us ? o->spin_us : DEFAULT_SPIN_US);
  pthread_cond_init(&p->work, NULL);
  otr_clear(&p->inbox);
  otr_clear(&p->ready);
  return p;
}

static ortrace_status start_worker(struct otr_pool *p, ortrace_thread_options options) {
  const char *stem = options.name && *options.name ? options.name : *p->name ? p->name : "pool";
  char suffix[16], name[OTR_MAX_NAME + 1];
  int size = snprintf(suffix, sizeof suffix, "-%d", p->started);
  strcpy(name + otr_cut_name(name, stem, OTR_MAX_NAME - size), suffix);
  options.name = name;
  struct otr_worker *w = &p->workers[p->started];
  w->pool = p;
  ortrace_status status = otr_thread_start(&options, work, w, &w->thread, &w->who);
  if (!status) p->started++;
  return status;
}

ortrace_status otr_pool_create(const ortrace_pool_options *o, uint64_t owner, uint64_t env, uintptr_t caller,
                               struct otr_pool **pool) {
  const char *name = o->name ? o->name : "";
  if (!otr_unreserved(o->reserved)) return otr_fail(ORTRACE_INVALID, "the options' reserved fields are not zero");
  if (o->workers < 0 || o->workers > MAX_WORKERS) {
    return otr_fail(ORTRACE_INVALID, "pool \"%.60s\": %d workers is not between 0 and %d", name, o->workers,
                    MAX_WORKERS);
  }
  struct otr_pool *p = allocate(o, name);
  if (!p) return otr_refused(ENOMEM, "make pool", name);
  otr_lock();
  p->id = ++otr.objects.latest;
  otr_unlock();
  p->owner = owner;
  p->env = env;
  p->shard = &otr.shards[p->id % OTR_SHARDS];
  otr_grab(&p->shard->intake);
  p->next = p->shard->pools;
  p->shard->pools = p;
  pthread_mutex_unlock(&p->shard->intake);
  if (otr_layer.made) otr_layer.made(p->id, p->size);
  otr_mark(OTR_POOL_CREATE, p->id, owner, caller);

  ortrace_status status = ORTRACE_OK;
  while (!status && p->started < p->size) status = start_worker(p, o->thread);
  *pool = status ? NULL : p;
  if (!status) return ORTRACE_OK;
  p->closer = caller;
  otr_pool_finish(p, true);
  return status;
}

// Needs the intake lock.
static void shut(struct otr_pool *p) {
  if (p->closing) return;
  otr_mark(OTR_POOL_RELEASE, p->id, p->owner, p->closer);
  p->closing = true;
  pthread_cond_broadcast(&p->work);
}

// Drains the pool, joins its workers and frees it.
ortrace_status otr_pool_finish(void *pool, bool patient) {
  struct otr_pool *p = pool;
  uint64_t id = p->id;
  otr_grab(&p->shard->intake);
  shut(p);
  pthread_mutex_unlock(&p->shard->intake);
  for (; p->joined < p->started; p->joined++) {
    ortrace_status status = otr_thread_join(p->workers[p->joined].thread, patient);
    if (status) return status;
  }
  otr_mark(OTR_POOL_DESTROY, id, p->owner, p->closer);
  otr_grab(&p->shard->intake);
  struct otr_pool **place = &p->shard->pools;
  while (*place != p) place = &(*place)->next;
  *place = p->next;
  otr_pool_leave(p);
  if (otr_layer.gone) otr_layer.gone(id);
  return ORTRACE_OK;
}

ortrace_status ortrace_pool_create(const ortrace_pool_options *options, ortrace_pool *pool) {
  uintptr_t caller = OTR_CALLER();
  OTR_RESULT(pool);
  struct otr_pool *p;
  ortrace_status status = otr_pool_create(options ? options : &(ortrace_pool_options){0}, 0, 0, caller, &p);
  if (!status) pool->id = p->id;
  return status;
}

ortrace_status ortrace_pool_close(ortrace_pool pool) {
  uintptr_t caller = OTR_CALLER();
  if (!pool.id) return ORTRACE_OK;
  struct otr_pool *p = lock_pool(pool.id);
  if (p && p->owner) {
    pthread_mutex_unlock(&p->shard->intake);
    return otr_fail(ORTRACE_OWNED, "the pool belongs to an Env or a session, which closes it");
  }
  if (!p || p->closing) return unlock_stale(pool.id);
  p->closer = caller;
  shut(p);
  pthread_mutex_unlock(&p->shard->intake);
  return otr_tear_down(otr_pool_finish, p, otr_self.pool == p);
}
