//go:build linux && cgo

// Parallel loops, which bypass the queue.
//
// The range is cut into one lane for each thread. A lane is one cache line with all that its worker needs, and idle
// workers poll theirs. A thread claims chunks from its own lane and then from the others. The caller withdraws the
// offers that stand, and waits only for workers that are inside, so a loop ends however busy or nested the pool is.
//
// A small loop costs what its cache lines cost to move, and three rules keep them still. A thread that has finished
// its lane lingers a moment before it turns to the others, by when a small loop is over. Workers hear of a loop late,
// so the caller takes a larger lane, by a lead that it adjusts until they finish just before it does. And when even
// the largest lead is too small, the loops are not worth sharing: the caller takes all, and the workers stand by.

#include "core.h"

enum {
  CHUNKS_PER_LANE = 4, // trades the cost of claims against the balance of the load
  SHARE = 64,          // the size of a worker's lane, in the units of the lead
  MAX_LEAD = 2 * SHARE,
  PATIENCE = 8,        // the lead shrinks after so many loops in which no worker was late
  LINGER_LOOKS = 6,
  LINGER_GAP = 4,
};

// The states of a worker's lane. STANDBY is an offer with no lane. A count of loops is added to it, so that a worker
// cannot take many short loops for one long one.
enum { IDLE, INSIDE, AWAITED, OUTSIDE, OFFERED, STANDBY };

struct lane {
  alignas(OTR_APART) struct otr_range range;
  struct otr_body body;
  atomic_int state;
};

struct otr_loop {
  int lead, punctual; // these three are the caller's alone
  uint16_t count;
  atomic_bool preparing, stopped;
  struct lane lanes[]; // the caller's, then one for each worker
};

static bool run_chunk(struct otr_body body, size_t lo, size_t hi) {
  unsigned forks = otr.forks;
  return body.chunk(body.arg, lo, hi) || forks != otr.forks;
}

// Runs chunks until the range is empty or the body stops the loop, which it reports.
static bool drain(struct otr_range *range, struct otr_body body) {
  size_t lo = range->next, end = range->end, grain = range->grain;
  if (lo < end && !body.chunk) return otr_layer.drain(body.arg, range);
  while (lo < end) {
    size_t hi = end - lo > grain ? lo + grain : end;
    if (!atomic_compare_exchange_weak(&range->next, &lo, hi)) continue;
    if (run_chunk(body, lo, hi)) return true;
    lo = hi;
  }
  return false;
}

static void stop(struct otr_pool *p, struct otr_loop *loop) {
  for (int i = 0; i <= p->size; i++) loop->lanes[i].range.next = SIZE_MAX;
  loop->stopped = true;
}

static void run_lane(struct otr_pool *p, struct otr_loop *loop, int lane, struct otr_body body) {
  if (drain(&loop->lanes[lane].range, body)) stop(p, loop);
}

static void run_other_lanes(struct otr_pool *p, struct otr_loop *loop, int own) {
  struct otr_body body = loop->lanes[own].body;
  for (int i = own + 1; i <= p->size; i++) run_lane(p, loop, i, body);
  for (int i = 0; i < own; i++) run_lane(p, loop, i, body);
}

static bool move(struct lane *l, int from, int to) { return atomic_compare_exchange_strong(&l->state, &from, to); }

// Reports whether the lane stays in a state for a moment. Each look costs the other side a cache miss, so they are few.
static bool linger(struct lane *lane, int state) {
  for (int looks = 0; lane->state == state; looks++) {
    if (looks == LINGER_LOOKS) return true;
    for (int i = 0; i < LINGER_GAP; i++) otr_relax();
  }
  return false;
}

static void step_out(struct lane *lane, int state) {
  otr_releasing(lane);
  if (move(lane, INSIDE, state)) return;
  otr_lock();
  lane->state = IDLE;
  otr_wake(lane);
  otr_unlock();
}

static struct otr_loop *offering(struct otr_pool *p, int worker) {
  for (int i = 0; i < OTR_MAX_LOOPS; i++) {
    struct otr_loop *loop = p->loops[i];
    if (!loop || loop->lanes[worker + 1].state >= OFFERED) return loop;
  }
  return NULL;
}

bool otr_loop_offered(struct otr_pool *p, int worker) { return offering(p, worker); }

// Takes part in a loop, and reports whether one was on offer.
bool otr_loop_help(struct otr_pool *p, int worker) {
  struct otr_loop *loop = offering(p, worker);
  if (!loop) return false;
  struct lane *lane = &loop->lanes[worker + 1];
  int state = lane->state;
  if (state == OFFERED) {
    if (!move(lane, OFFERED, INSIDE)) return true;
    otr_acquired(loop);
    if (!lane->body.chunk) __builtin_prefetch(lane->body.arg); // it arrives while the thread enters Go
    run_lane(p, loop, worker + 1, lane->body);
    state = OUTSIDE;
    step_out(lane, state);
  }
  if (state == IDLE || !linger(lane, state) || !move(lane, state, INSIDE)) return true;
  otr_acquired(loop);
  run_other_lanes(p, loop, worker + 1);
  step_out(lane, IDLE);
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

static void set_range(struct otr_range *range, size_t lo, size_t hi, size_t grain) {
  atomic_store_explicit(&range->next, lo, memory_order_relaxed);
  range->end = hi;
  range->grain = grain ? grain : (hi - lo + CHUNKS_PER_LANE - 1) / CHUNKS_PER_LANE;
}

// Deals out whole chunks, so that each begins at a multiple of the grain. Every worker gets an offer, with an empty
// lane if need be, because the ones that have chunks may be busy. Returns the end of a first chunk that is kept for the
// caller, since a claim would stall until the offers had reached the other processors.
static size_t offer(struct otr_pool *p, struct otr_loop *loop, size_t n, size_t grain, struct otr_body body) {
  size_t unit = grain ? grain : 1, units = grain ? (n - 1) / grain + 1 : n, threads = p->size + 1;
  size_t head_start = units < SIZE_MAX / MAX_LEAD ? units * loop->lead / (threads * SHARE + loop->lead) : 0;
  int state = OFFERED;
  if (loop->lead == MAX_LEAD) {
    state = STANDBY + loop->count++;
    head_start = units;
    if (!grain) grain = n / (2 * threads) + 1;
  }
  size_t each = (units - head_start) / threads, extra = (units - head_start) % threads;
  for (size_t i = 0, lo = 0; i < threads; i++) {
    size_t span = (each + (i < extra) + (i ? 0 : head_start)) * unit;
    size_t hi = n - lo > span ? lo + span : n;
    set_range(&loop->lanes[i].range, lo, hi, grain);
    loop->lanes[i].body = body;
    lo = hi;
  }
  size_t kept = body.chunk ? loop->lanes[0].range.grain : 0;
  atomic_store_explicit(&loop->lanes[0].range.next, kept, memory_order_relaxed);
  atomic_store_explicit(&loop->stopped, false, memory_order_relaxed);
  otr_releasing(loop);
  for (size_t i = 1; i < threads; i++) atomic_store_explicit(&loop->lanes[i].state, state, memory_order_release);
  atomic_store_explicit(&loop->preparing, false, memory_order_release);
  return kept;
}

// Makes the offers and unlocks the intake. An unlock would stall too, so it comes first if no worker needs waking.
static size_t open_loop(struct otr_pool *p, struct otr_loop *loop, size_t n, size_t grain, struct otr_body body) {
  if (!p->sleeping && p->spin_ns > 0) {
    atomic_store_explicit(&loop->preparing, true, memory_order_relaxed);
    pthread_mutex_unlock(&p->shard->intake);
    return offer(p, loop, n, grain, body);
  }
  size_t kept = offer(p, loop, n, grain, body), other_chunks = (n - 1) / (grain ? grain : 1);
  otr_pool_wake(p, other_chunks < (size_t)p->size ? (int)other_chunks : p->size);
  pthread_mutex_unlock(&p->shard->intake);
  return kept;
}

// Reports whether a worker must stay awake for offers that are about to be made. Needs the intake lock.
bool otr_loop_preparing(struct otr_pool *p) {
  for (int i = 0; i < OTR_MAX_LOOPS && p->loops[i]; i++) {
    if (p->loops[i]->preparing) return true;
  }
  return false;
}

// Judges by the first worker, as the caller finishes its own lane. If that worker is the only one, the same trip to
// its cache line dismisses it.
static void adjust_lead(struct otr_pool *p, struct otr_loop *loop) {
  int state = loop->lead == MAX_LEAD ? STANDBY + (uint16_t)(loop->count - 1) : OUTSIDE;
  if (p->size == 1) atomic_compare_exchange_strong(&loop->lanes[1].state, &state, IDLE);
  else state = loop->lanes[1].state;

  if (loop->lead == MAX_LEAD) {
    if (state < STANDBY) loop->lead -= PATIENCE;
  } else if (state == OFFERED || state == INSIDE) {
    loop->lead++;
  } else if (++loop->punctual == PATIENCE) {
    loop->lead -= loop->lead > 0;
    loop->punctual = 0;
  }
}

// Withdraws the offer unless the worker is inside.
static bool dismiss(void *arg) {
  struct lane *lane = arg;
  int state = lane->state;
  return state == IDLE || (state >= OUTSIDE && move(lane, state, IDLE));
}

static void await_worker(struct otr_pool *p, struct lane *lane, uint64_t who) {
  if (!otr_spin(p->spin_ns, dismiss, lane)) {
    ortrace_status status = ORTRACE_OK;
    otr_lock();
    while (!status && !dismiss(lane)) {
      bool awaited = move(lane, INSIDE, AWAITED) || lane->state == AWAITED;
      if (awaited) status = otr_block((struct otr_wait){.subject = lane, .on = who});
    }
    otr_unlock();
  }
  otr_acquired(lane);
}

static ortrace_status outcome(unsigned forks, bool stopped) {
  if (forks != otr.forks) return otr_forked();
  return stopped ? otr_fail(ORTRACE_CANCELED, "the loop's body stopped it") : ORTRACE_OK;
}

ortrace_status otr_loop(ortrace_pool pool, size_t n, size_t grain, struct otr_body body) {
  if (n > PTRDIFF_MAX) return otr_fail(ORTRACE_INVALID, "%zu indices is more than %td", n, PTRDIFF_MAX);
  struct otr_pool *p;
  ortrace_status status = otr_pool_enter(pool, &p);
  if (status) return status;
  int index = n > 1 && n > grain ? reserve(p) : -1;
  unsigned forks = otr.forks;
  if (index < 0) {
    pthread_mutex_unlock(&p->shard->intake);
    struct otr_range all;
    set_range(&all, 0, n, grain);
    return outcome(forks, drain(&all, body));
  }
  struct otr_loop *loop = p->loops[index];
  size_t kept = open_loop(p, loop, n, grain, body);
  if (kept && run_chunk(body, 0, kept)) stop(p, loop);
  run_lane(p, loop, 0, body);
  adjust_lead(p, loop);
  linger(&loop->lanes[1], INSIDE);
  run_other_lanes(p, loop, 0);
  for (int i = 0; i < p->size && forks == otr.forks; i++) await_worker(p, &loop->lanes[i + 1], p->workers[i].who);
  status = outcome(forks, loop->stopped);
  if (status == ORTRACE_FORKED) return status;
  otr_grab(&p->shard->intake);
  p->busy_loops &= ~(UINT64_C(1) << index);
  otr_pool_leave(p);
  return status;
}

ortrace_status ortrace_pool_parallel_for(ortrace_pool pool, size_t n, size_t grain, int (*body)(void *, size_t, size_t),
                                         void *arg) {
  OTR_REQUIRE(body);
  return otr_loop(pool, n, grain, (struct otr_body){body, arg});
}
