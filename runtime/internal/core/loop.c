//go:build linux && cgo

// Parallel loops, which bypass the queue.
//
// The range is cut into one lane for each thread. A lane is one cache line that holds all that its worker needs, and
// idle workers poll theirs. A thread claims chunks from its own lane, which costs no traffic between processors and
// gives it the same indices in every call, and then from the others. The caller withdraws the offers that nobody has
// taken, and waits only for workers that are inside, so a loop ends however busy or nested the pool is.

#include "core.h"

enum { CHUNKS_PER_LANE = 4 }; // trades the cost of claims against the balance of the load
enum { IDLE, OFFERED, TAKEN, AWAITED };

struct lane {
  alignas(OTR_APART) atomic_int state;
  int width; // the lanes that have chunks
  atomic_size_t next;
  size_t end, grain;
  int (*body)(void *, size_t, size_t);
  void *arg;
};

struct otr_loop {
  atomic_bool stopped;
  struct lane lanes[]; // the caller's, then one for each worker
};

static void run_lanes(struct otr_loop *loop, int own) {
  const struct lane *job = &loop->lanes[own];
  int (*body)(void *, size_t, size_t) = job->body;
  void *arg = job->arg;
  size_t grain = job->grain;
  int width = job->width;
  unsigned forks = otr.forks;
  for (int i = 0; i < width; i++) {
    struct lane *lane = &loop->lanes[(own + i) % width];
    for (size_t lo = lane->next; lo < lane->end;) {
      size_t hi = lane->end - lo > grain ? lo + grain : lane->end;
      if (!atomic_compare_exchange_weak(&lane->next, &lo, hi)) continue;
      if (loop->stopped) return;
      if (body(arg, lo, hi) || forks != otr.forks) loop->stopped = true;
      lo = hi;
    }
  }
}

static struct otr_loop *offering(struct otr_pool *p, int worker) {
  for (int i = 0; i < OTR_MAX_LOOPS; i++) {
    struct otr_loop *loop = p->loops[i];
    if (!loop || loop->lanes[worker + 1].state == OFFERED) return loop;
  }
  return NULL;
}

bool otr_loop_offered(struct otr_pool *p, int worker) { return offering(p, worker); }

// Takes part in a loop, and reports whether one was on offer.
bool otr_loop_help(struct otr_pool *p, int worker) {
  struct otr_loop *loop = offering(p, worker);
  if (!loop) return false;
  struct lane *lane = &loop->lanes[worker + 1];
  if (!atomic_compare_exchange_strong(&lane->state, &(int){OFFERED}, TAKEN)) return true;
  otr_acquired(loop);
  run_lanes(loop, worker + 1);
  otr_releasing(lane);
  if (atomic_exchange(&lane->state, IDLE) == AWAITED) {
    otr_lock();
    otr_wake(lane);
    otr_unlock();
  }
  return true;
}

// Returns the index of a loop that nobody is using, or -1. Needs the intake lock.
static int reserve(struct otr_pool *p) {
  int index = __builtin_ffsll(~p->busy_loops) - 1;
  if (index < 0) return -1;
  if (!p->loops[index]) {
    size_t size = sizeof(struct otr_loop) + (p->size + 1) * sizeof(struct lane);
    struct otr_loop *loop = aligned_alloc(OTR_APART, size);
    if (!loop) return -1;
    p->loops[index] = memset(loop, 0, size);
  }
  p->busy_loops |= UINT64_C(1) << index;
  p->users++;
  return index;
}

// Deals out whole chunks, so that each begins at a multiple of the grain. Every worker gets an offer, with an empty
// lane if need be, because the ones that have chunks may be busy.
static void offer(struct otr_pool *p, struct otr_loop *loop, struct lane job, size_t chunks) {
  size_t each = chunks / job.width, extra = chunks % job.width, lo = 0;
  if (loop->stopped) loop->stopped = false;
  for (int i = 0; i <= p->size; i++) {
    size_t span = (each + ((size_t)i < extra)) * job.grain;
    struct lane *lane = &loop->lanes[i];
    atomic_store_explicit(&lane->next, lo, memory_order_relaxed);
    lo = job.end - lo > span ? lo + span : job.end;
    lane->end = lo;
    lane->grain = job.grain;
    lane->width = job.width;
    lane->body = job.body;
    lane->arg = job.arg;
  }
  otr_releasing(loop);
  for (int i = 1; i <= p->size; i++) atomic_store_explicit(&loop->lanes[i].state, OFFERED, memory_order_release);
  otr_pool_wake(p, job.width - 1);
}

static bool is_idle(void *lane) { return ((struct lane *)lane)->state == IDLE; }

static ortrace_status await_helper(struct otr_pool *p, struct lane *lane, uint64_t who) {
  if (lane->state == OFFERED && atomic_compare_exchange_strong(&lane->state, &(int){OFFERED}, IDLE)) return ORTRACE_OK;
  ortrace_status status = ORTRACE_OK;
  if (!otr_spin(p->spin_ns, is_idle, lane)) {
    otr_lock();
    atomic_compare_exchange_strong(&lane->state, &(int){TAKEN}, AWAITED);
    while (!status && !is_idle(lane)) status = otr_block((struct otr_wait){.subject = lane, .on = who});
    otr_unlock();
  }
  otr_acquired(lane);
  return status;
}

static ortrace_status stopped(void) { return otr_fail(ORTRACE_CANCELED, "the loop's body stopped it"); }

static ortrace_status run_alone(struct lane job) {
  unsigned forks = otr.forks;
  for (size_t lo = 0; lo < job.end; lo += job.grain) {
    int stop = job.body(job.arg, lo, job.end - lo > job.grain ? lo + job.grain : job.end);
    if (forks != otr.forks) return otr_forked();
    if (stop) return stopped();
  }
  return ORTRACE_OK;
}

ortrace_status ortrace_pool_parallel_for(ortrace_pool pool, size_t n, size_t grain, int (*body)(void *, size_t, size_t),
                                         void *arg) {
  OTR_REQUIRE(body);
  if (n > PTRDIFF_MAX) return otr_fail(ORTRACE_INVALID, "%zu indices is more than %td", n, PTRDIFF_MAX);
  struct otr_pool *p;
  ortrace_status status = otr_pool_enter(pool, &p);
  if (status) return status;
  size_t threads = p->size + 1;
  if (!grain) grain = (n - 1) / (threads * CHUNKS_PER_LANE) + 1;
  if (grain > n) grain = n;
  size_t chunks = n ? (n - 1) / grain + 1 : 0;
  struct lane job = {.width = chunks < threads ? chunks : threads, .end = n, .grain = grain, .body = body, .arg = arg};
  int index = chunks > 1 ? reserve(p) : -1;
  struct otr_loop *loop = index < 0 ? NULL : p->loops[index];
  if (loop) offer(p, loop, job, chunks);
  pthread_mutex_unlock(&p->shard->intake);
  if (!loop) return run_alone(job);

  unsigned forks = otr.forks;
  run_lanes(loop, 0);
  for (int i = 0; i < p->size && forks == otr.forks; i++) await_helper(p, &loop->lanes[i + 1], p->workers[i].who);
  if (forks != otr.forks) return otr_forked();
  status = loop->stopped ? stopped() : ORTRACE_OK;
  otr_grab(&p->shard->intake);
  p->busy_loops &= ~(UINT64_C(1) << index);
  otr_pool_leave(p);
  return status;
}
