// What a child finds after a fork, from any thread and at any moment.
#include "parts.h"

#include <sys/wait.h>

static void await_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int nothing(void *unused, size_t lo, size_t hi) { return unused || lo >= hi; }

static void use_everything(void) {
  int before = destroyed;
  set_up();
  OK(ortrace_key_set(key, (void *)1));
  OK(ortrace_pool_parallel_for(pool, 100, 0, nothing, NULL));
  OK(ortrace_env_release(env));
  CHECK(destroyed == before + 2);
}

PART(fork_refuses_the_parents_handles) {
  ortrace_task task;
  ortrace_session session;
  void *value;
  set_up();
  OK(ortrace_session_create(env, NULL, 0, &session));
  OK(ortrace_key_set(key, (void *)1));
  OK(ortrace_pool_submit(pool, block, NULL, &task));
  pid_t child = fork();
  if (child == 0) {
    EXPECT(ORTRACE_FORKED, ortrace_key_get(key, &value));
    EXPECT(ORTRACE_FORKED, ortrace_key_close(key));
    EXPECT(ORTRACE_FORKED, ortrace_task_wait(task, NULL));
    EXPECT(ORTRACE_FORKED, ortrace_pool_parallel_for(pool, 1, 0, nothing, NULL));
    EXPECT(ORTRACE_FORKED, ortrace_session_release(session));
    ortrace_env parents = env;
    use_everything();
    EXPECT(ORTRACE_FORKED, ortrace_env_release(parents));
    EXPECT(ORTRACE_STALE, ortrace_env_release(env));
    exit(0);
  }
  await_success(child);
  sem_post(&gate);
  OK(ortrace_task_wait(task, NULL));
  OK(ortrace_session_release(session));
  OK(ortrace_env_release(env));
}

static atomic_bool enough;

static void *churn(void *unused) {
  while (!enough) {
    ortrace_env e;
    ortrace_pool p;
    ortrace_key k;
    OK(ortrace_env_acquire(&(ortrace_pool_options){.workers = 1, .spin_us = -1}, 1, &e));
    OK(ortrace_env_pool(e, NULL, &p));
    OK(ortrace_key_create(e, NULL, &k));
    for (int i = 0; i < 20; i++) OK(ortrace_key_set(k, &k) || ortrace_pool_submit(p, identity, NULL, NULL));
    OK(ortrace_env_release(e));
  }
  return unused;
}

PART(fork_amid_busy_threads) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  for (int i = 0; i < 50; i++) {
    pid_t child = fork();
    if (child == 0) use_everything(), _exit(0);
    await_success(child);
  }
  enough = true;
  for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static pid_t parent;

// The child returns into the library, on a copy of whichever thread this is.
static int fork_and_return(void *unused) {
  CHECK(getpid() == parent && !unused);
  pid_t child = fork();
  if (child) await_success(child);
  return 0;
}

static int fork_in_chunk(void *unused, size_t lo, size_t hi) { return lo < hi && fork_and_return(unused); }
static void fork_in_destructor(void *value) { fork_and_return(value == &key ? NULL : value); }
static int set_key(void *value) { return ortrace_key_set(key, value); }

static void expect_by_side(ortrace_status status) {
  EXPECT(getpid() == parent ? ORTRACE_OK : ORTRACE_FORKED, status);
  if (getpid() != parent) _exit(0);
}

// No child runs the work that its parent had queued.
PART(fork_in_callbacks) {
  parent = getpid();
  OK(ortrace_env_acquire(&(ortrace_pool_options){.workers = 1}, 1, &env));
  OK(ortrace_env_pool(env, NULL, &pool));
  for (int i = 0; i < 3; i++) OK(ortrace_pool_submit(pool, fork_and_return, NULL, NULL));
  expect_by_side(ortrace_pool_parallel_for(pool, 8, 1, fork_in_chunk, NULL));
  for (int i = 0; i < 2; i++) {
    OK(ortrace_key_create(env, fork_in_destructor, &key));
    OK(set_key(&key) || run_on(pool, set_key, &key));
  }
  expect_by_side(ortrace_env_release(env));
}
