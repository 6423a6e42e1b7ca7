// Several threads drive the runtime at random from fixed seeds, on one Env, and use each other's handles.
#include "parts.h"

enum { USERS = 3, SLOTS = 4, STEPS = 1500, MAX_LOOP = 300 };

// Anyone may use these at any time, so a call on one may find it stale.
static _Atomic uint64_t shared_pools[SLOTS], shared_keys[SLOTS];
static atomic_int values, queued; // set less destroyed; submitted less run or canceled

static unsigned draw(unsigned *seed, unsigned below) {
  *seed = *seed * 1664525 + 1013904223;
  return (*seed >> 16) % below;
}

static bool live(ortrace_status status) {
  if (status != ORTRACE_STALE) OK(status);
  return status == ORTRACE_OK;
}

static void destroy(void *value) {
  free(value);
  values--;
}

static void use_key(unsigned *seed) {
  ortrace_key k = {shared_keys[draw(seed, SLOTS)]};
  void *value;
  if (!live(ortrace_key_get(k, &value)) || value) return;
  values++;
  value = malloc(1);
  if (!live(ortrace_key_set(k, value))) destroy(value);
}

// Plain writes let ThreadSanitizer judge the ordering that the library promises.
struct loop {
  size_t n, grain;
  char visits[MAX_LOOP];
};

static int visit(void *arg, size_t lo, size_t hi) {
  struct loop *l = arg;
  CHECK(lo < hi && (!l->grain || (lo % l->grain == 0 && (hi - lo == l->grain || hi == l->n))));
  use_key(&(unsigned){lo});
  if (lo % 3 == 0) sched_yield();
  while (lo < hi) l->visits[lo++]++;
  return 0;
}

struct job {
  unsigned seed, depth;
  int runs;
};
static void work(unsigned *seed, unsigned depth);

static int run_job(void *arg) {
  struct job *job = arg;
  work(&job->seed, job->depth);
  job->runs++;
  queued--;
  return 7;
}

// Tasks wait only for tasks that they submitted, so there is no circle, however the pools depend on each other.
static void work(unsigned *seed, unsigned depth) {
  use_key(seed);
  ortrace_pool p = {shared_pools[draw(seed, SLOTS)]};
  if (depth == 0) {
    struct loop l = {.n = draw(seed, MAX_LOOP), .grain = draw(seed, 2) * draw(seed, 100)};
    bool ran = live(ortrace_pool_parallel_for(p, l.n, l.grain, visit, &l));
    for (size_t i = 0; i < MAX_LOOP; i++) CHECK(l.visits[i] == (ran && i < l.n));
    return;
  }
  struct job job = {draw(seed, 1 << 16), depth - 1, 0};
  ortrace_task task;
  if (!live(ortrace_pool_submit(p, run_job, &job, &task))) return;
  queued++;
  if (draw(seed, 8) == 0) OK(ortrace_task_cancel(task));
  int result;
  ortrace_status status = ortrace_task_wait(task, &result);
  if (status == ORTRACE_CANCELED) queued--;
  else OK(status);
  CHECK(status ? job.runs == 0 : job.runs == 1 && result == 7);
}

static int release_session(void *session) { return ortrace_session_release(*(ortrace_session *)session); }

static void *user(void *arg) {
  unsigned seed = (uintptr_t)arg;
  ortrace_env e = {0};
  ortrace_session s = {0};
  for (int step = 0; step < STEPS; step++) {
    ortrace_pool_options options = {.workers = 1 + draw(&seed, 3), .spin_us = draw(&seed, 2) ? -1 : 5};
    ortrace_pool p;
    ortrace_key k;
    switch (draw(&seed, 12)) {
      case 0:
        live(ortrace_env_release(e));
        if (draw(&seed, 2)) break;
        OK(ortrace_env_acquire(&options, 1, &e) || ortrace_env_pool(e, NULL, &p));
        shared_pools[draw(&seed, SLOTS)] = p.id;
        break;
      case 1:
        live(live(ortrace_session_pool(s, NULL, &p)) ? run_on(p, release_session, &s) : 0);
        if (!live(ortrace_session_create(e, &options, draw(&seed, 2), &s))) break;
        OK(ortrace_session_pool(s, NULL, &p));
        shared_pools[draw(&seed, SLOTS)] = p.id;
        break;
      case 2:
        if (!live(ortrace_key_create(e, destroy, &k))) break;
        live(ortrace_key_close((ortrace_key){atomic_exchange(&shared_keys[draw(&seed, SLOTS)], k.id)}));
        break;
      default: work(&seed, draw(&seed, 5));
    }
  }
  live(ortrace_session_release(s));
  live(ortrace_env_release(e));
  return NULL;
}

PART(random_sequences) {
  const char *seed = getenv("ORTRACE_SEED");
  pthread_t users[USERS];
  for (uintptr_t i = 0; i < USERS; i++) {
    CHECK(pthread_create(&users[i], NULL, user, (void *)(i + USERS * (seed ? atoi(seed) : 1))) == 0);
  }
  for (int i = 0; i < USERS; i++) CHECK(pthread_join(users[i], NULL) == 0);
  OK(ortrace_await_teardown());
  for (int i = 0; i < SLOTS; i++) {
    EXPECT(ORTRACE_STALE, ortrace_pool_submit((ortrace_pool){shared_pools[i]}, identity, NULL, NULL));
    if (shared_keys[i]) EXPECT(ORTRACE_STALE, ortrace_key_close((ortrace_key){shared_keys[i]}));
  }
  CHECK(values == 0 && queued == 0);
}
