// Threads that wait for each other finish, or one of them is refused.
#include "parts.h"

static ortrace_pool pools[2];
static ortrace_task tasks[2];
static ortrace_thread threads[2];
static pthread_barrier_t all;
static atomic_int refused;

#define SIDE(arg) ((uintptr_t)(arg) % 2)
#define OTHER(arg) (1 - SIDE(arg))

static void make_pools(int workers, int meeting) {
  for (int i = 0; i < 2; i++) OK(ortrace_pool_create(&(ortrace_pool_options){.workers = workers}, &pools[i]));
  pthread_barrier_init(&all, NULL, meeting);
}

static void close_pools(void) {
  for (int i = 0; i < 2; i++) OK(ortrace_pool_close(pools[i]));
}

// Counts down to zero, on the other pool at each step.
static int bounce(void *n) { return n ? 1 + run_on(pools[OTHER(n)], bounce, (void *)((uintptr_t)n - 1)) : 0; }

static int meet_and_bounce(void *n) {
  pthread_barrier_wait(&all);
  return bounce(n);
}

static int bounce_in_chunk(void *unused, size_t lo, size_t hi) {
  pthread_barrier_wait(&all);
  return run_on(pools[0], identity, unused) || lo >= hi;
}

static int loop_on_other_pool(void *arg) { return ortrace_pool_parallel_for(pools[1], 2, 1, bounce_in_chunk, arg); }

PART(pools_that_need_each_other_finish) {
  for (int workers = 1; workers <= 3; workers++) {
    make_pools(workers, 2 * workers);
    CHECK(run_on(pools[0], bounce, (void *)20) == 20);
    // Every worker of each pool waits for a task that is queued on the other.
    ortrace_task started[6];
    for (uintptr_t i = 0; i < 2u * workers; i++) {
      OK(ortrace_pool_submit(pools[i % 2], meet_and_bounce, (void *)(i % 2 + 1), &started[i]));
    }
    for (int i = 0, result; i < 2 * workers; i++) {
      OK(ortrace_task_wait(started[i], &result));
      CHECK(result == i % 2 + 1);
    }
    if (workers == 1) OK(run_on(pools[0], loop_on_other_pool, NULL));
    close_pools();
  }
}

static void count_refusal(ortrace_status status) {
  if (status != ORTRACE_OK) EXPECT(ORTRACE_DEADLOCK, status);
  refused += status == ORTRACE_DEADLOCK;
  sem_post(&gate);
}

static int wait_for_other(void *side) {
  pthread_barrier_wait(&all);
  count_refusal(ortrace_task_wait(tasks[OTHER(side)], NULL));
  return 0;
}

static void join_other(void *side) {
  pthread_barrier_wait(&all);
  count_refusal(ortrace_thread_join(threads[OTHER(side)]));
}

// In each circle, the handle whose wait was refused is still valid.
PART(a_circle_is_refused_once) {
  make_pools(1, 3);
  for (uintptr_t i = 0; i < 2; i++) OK(ortrace_pool_submit(pools[i], wait_for_other, (void *)i, &tasks[i]));
  pthread_barrier_wait(&all);
  close_pools();
  CHECK(refused == 1 && !ortrace_task_wait(tasks[0], NULL) != !ortrace_task_wait(tasks[1], NULL));

  for (uintptr_t i = 0; i < 2; i++) OK(ortrace_thread_start(NULL, join_other, (void *)i, &threads[i]));
  pthread_barrier_wait(&all);
  for (int i = 0; i < 4; i++) pass_gate();
  CHECK(refused == 2 && !ortrace_thread_join(threads[0]) != !ortrace_thread_join(threads[1]));
}

static int close_other(void *side) {
  pthread_barrier_wait(&all);
  count_refusal(ortrace_pool_close(pools[OTHER(side)]));
  return 0;
}

PART(pools_close_each_other) {
  make_pools(1, 2);
  for (uintptr_t i = 0; i < 2; i++) OK(ortrace_pool_submit(pools[i], close_other, (void *)i, NULL));
  for (int i = 0; i < 2; i++) pass_gate();
  OK(ortrace_await_teardown());
  CHECK(refused == 0);
  for (int i = 0; i < 2; i++) EXPECT(ORTRACE_STALE, ortrace_pool_submit(pools[i], identity, NULL, NULL));
}

static int wait_for_slow_task(void *unused) { return run_on(pools[1], block, unused) || ++destroyed != 1; }
static int count_second(void *unused) { return unused || ++destroyed != 2; }
static int queue_behind(void *unused) { return run_on(pools[0], count_second, unused); }

// A worker whose wait will end by itself is given no other task meanwhile.
PART(a_slow_wait_is_no_deadlock) {
  make_pools(1, 1);
  OK(ortrace_pool_create(NULL, &pool));
  OK(ortrace_pool_submit(pools[0], wait_for_slow_task, NULL, &tasks[0]));
  OK(ortrace_pool_submit(pool, queue_behind, NULL, &tasks[1]));
  usleep(50000);
  sem_post(&gate);
  for (int i = 0, failed; i < 2; i++) CHECK(!ortrace_task_wait(tasks[i], &failed) && !failed);
  OK(ortrace_pool_close(pool));
  close_pools();
}

static void *wait_while_canceled(void *unused) {
  pthread_cancel(pthread_self());
  count_refusal(ortrace_task_wait(tasks[0], NULL));
  close_pools();
  destroyed++;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  return unused;
}

static int nap(void *unused) { return unused || usleep(20000); }

PART(waits_are_no_cancellation_points) {
  make_pools(1, 1);
  pthread_t waiter;
  OK(ortrace_pool_submit(pools[0], nap, NULL, &tasks[0]));
  CHECK(pthread_create(&waiter, NULL, wait_while_canceled, NULL) == 0 && pthread_join(waiter, NULL) == 0);
  CHECK(destroyed == 1);
}
