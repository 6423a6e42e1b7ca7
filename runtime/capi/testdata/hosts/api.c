// Checks one part of the C API, named by the argument.
#include "parts.h"

#include <limits.h>

static const ortrace_pool_options two_workers = {.name = "p", .workers = 2};
ortrace_env env;
static ortrace_session session;
ortrace_pool pool;
ortrace_key key;
static ortrace_thread thread;
atomic_int destroyed;
sem_t gate;

void pass_gate(void) {
  while (sem_wait(&gate)) CHECK(errno == EINTR);
}

static void count_destroyed(void *value) {
  CHECK(value == (void *)1);
  destroyed++;
}

static int set_key(void *value) { return ortrace_key_set(key, value); }
int identity(void *value) { return (int)(intptr_t)value; }

int run_on(ortrace_pool on, int (*task)(void *), void *arg) {
  ortrace_task handle;
  int result;
  OK(ortrace_pool_submit(on, task, arg, &handle));
  OK(ortrace_task_wait(handle, &result));
  return result;
}

static int run(int (*task)(void *), void *arg) { return run_on(pool, task, arg); }

// Makes an Env in which a worker holds a value.
void set_up(void) {
  OK(ortrace_env_acquire(&two_workers, 1, &env));
  OK(ortrace_env_pool(env, "p", &pool));
  OK(ortrace_key_create(env, count_destroyed, &key));
  OK(run(set_key, (void *)1));
}

PART(double_release) {
  set_up();
  ortrace_env other, later;
  OK(ortrace_env_acquire(NULL, 0, &other));
  CHECK(other.id == env.id);
  OK(ortrace_session_create(other, &two_workers, 1, &session));
  OK(ortrace_env_release(other));
  EXPECT(ORTRACE_STALE, ortrace_env_release(other));
  EXPECT(ORTRACE_OWNED, ortrace_pool_close(pool));
  OK(ortrace_env_release(env));
  CHECK(run(identity, (void *)7) == 7 && destroyed == 0);
  OK(ortrace_session_release(session));
  CHECK(destroyed == 1);
  EXPECT(ORTRACE_STALE, ortrace_session_release(session));
  EXPECT(ORTRACE_STALE, ortrace_pool_submit(pool, identity, NULL, NULL));
  EXPECT(ORTRACE_STALE, ortrace_pool_close(pool));
  EXPECT(ORTRACE_STALE, ortrace_key_set(key, NULL));

  OK(ortrace_env_acquire(NULL, 0, &later));
  CHECK(later.id != env.id);
  EXPECT(ORTRACE_STALE, ortrace_env_release(env));
  OK(ortrace_env_release(later));
  OK(ortrace_env_release((ortrace_env){0, 0}));
}

static int release_env(void *unused) {
  EXPECT(ORTRACE_DEADLOCK, ortrace_await_teardown());
  (void)unused;
  return ortrace_env_release(env);
}

PART(release_on_worker) {
  set_up();
  OK(run(release_env, NULL));
  OK(ortrace_await_teardown());
  CHECK(destroyed == 1);
}

static void release_at_exit(void) {
  OK(ortrace_env_release(env));
  CHECK(destroyed == 1);
  _exit(0);
}

PART(exit_handler) {
  atexit(release_at_exit);
  set_up();
  exit(1);
}

static void release_on_exiting_worker(void) { _exit(ortrace_env_release(env)); }

static int call_exit(void *unused) {
  (void)unused;
  exit(1);
}

PART(exit_on_worker) {
  atexit(release_on_exiting_worker);
  set_up();
  run(call_exit, NULL);
}

struct host_thread {
  pthread_t id;
  void (*run)(void *);
  void *arg;
};
static int allowed, created, joined;

static void *host_main(void *self) {
  struct host_thread *t = self;
  t->run(t->arg);
  return NULL;
}

static void *host_create(void *context, void (*run)(void *), void *arg) {
  CHECK(context == (void *)3);
  if (created == allowed) return NULL;
  created++;
  struct host_thread *t = malloc(sizeof *t);
  *t = (struct host_thread){.run = run, .arg = arg};
  CHECK(pthread_create(&t->id, NULL, host_main, t) == 0);
  return t;
}

static void host_join(void *context, void *t) {
  CHECK(context == (void *)3 && pthread_join(((struct host_thread *)t)->id, NULL) == 0);
  free(t);
  joined++;
}

PART(host_hooks) {
  ortrace_thread_options hooks = {.create = host_create, .join = host_join, .context = (void *)3};
  ortrace_pool_options pools[] = {{.name = "a", .workers = 2, .thread = hooks},
                                  {.name = "b", .workers = 2, .thread = hooks}};
  allowed = 3;
  EXPECT(ORTRACE_FAILED, ortrace_env_acquire(pools, 2, &env));
  CHECK(strstr(ortrace_last_error(), "\"b-1\"") && env.id == 0 && joined == 3);

  allowed += 4;
  OK(ortrace_env_acquire(pools, 2, &env));
  OK(ortrace_env_pool(env, "b", &pool));
  OK(ortrace_key_create(env, count_destroyed, &key));
  OK(run(set_key, (void *)1));
  OK(ortrace_env_release(env));
  CHECK(joined == 7 && destroyed == 1);
}

static void inspect_self(void *unused) {
  (void)unused;
  char name[16];
  pthread_attr_t attr;
  size_t stack;
  pthread_getname_np(pthread_self(), name, sizeof name);
  pthread_getattr_np(pthread_self(), &attr);
  pthread_attr_getstacksize(&attr, &stack);
  pthread_attr_destroy(&attr);
  CHECK(strcmp(name, "inspected") == 0 && stack >= 1 << 20 && stack < 2 << 20);
  EXPECT(ORTRACE_DEADLOCK, ortrace_thread_join(thread));
}

PART(threads) {
  ortrace_thread_options options = {.name = "inspected", .stack_size = 1 << 20};
  OK(ortrace_thread_start(&options, inspect_self, NULL, &thread));
  OK(ortrace_thread_join(thread));
  EXPECT(ORTRACE_STALE, ortrace_thread_join(thread));
}

static pthread_key_t host_key;
static atomic_int refusals;

// Runs after the runtime's own destructor, in each round that libc makes but the last, which sanitizers keep.
static void use_after_detach(void *value) {
  EXPECT(ORTRACE_DETACHED, ortrace_key_set(key, value));
  if (++refusals < PTHREAD_DESTRUCTOR_ITERATIONS - 1) pthread_setspecific(host_key, value);
}

static void *foreign_main(void *value) {
  OK(set_key(value));
  pthread_setspecific(host_key, value);
  return NULL;
}

PART(after_detach) {
  OK(ortrace_key_create((ortrace_env){0, 0}, count_destroyed, &key));
  CHECK(pthread_key_create(&host_key, use_after_detach) == 0);
  pthread_t foreign;
  CHECK(pthread_create(&foreign, NULL, foreign_main, (void *)1) == 0 && pthread_join(foreign, NULL) == 0);
  CHECK(destroyed == 1 && refusals == PTHREAD_DESTRUCTOR_ITERATIONS - 1);
  OK(ortrace_key_close(key));
  CHECK(destroyed == 1);
}

int block(void *unused) {
  (void)unused;
  pass_gate();
  return 0;
}

static int add_indices(void *sum, size_t lo, size_t hi) {
  while (lo < hi) *(atomic_size_t *)sum += lo++;
  return 0;
}

static int stop(void *unused, size_t lo, size_t hi) {
  (void)unused;
  return lo < hi;
}

PART(work) {
  OK(ortrace_pool_create(&(ortrace_pool_options){.workers = 1}, &pool));
  atomic_size_t sum = 0;
  OK(ortrace_pool_parallel_for(pool, 1000, 0, add_indices, &sum));
  CHECK(sum == 499500);
  EXPECT(ORTRACE_CANCELED, ortrace_pool_parallel_for(pool, 1000, SIZE_MAX, stop, NULL));

  ortrace_task queued;
  OK(ortrace_pool_submit(pool, block, NULL, NULL));
  OK(ortrace_pool_submit(pool, call_exit, NULL, &queued));
  OK(ortrace_task_cancel(queued));
  EXPECT(ORTRACE_CANCELED, ortrace_task_wait(queued, NULL));
  EXPECT(ORTRACE_STALE, ortrace_task_wait(queued, NULL));
  sem_post(&gate);
  OK(ortrace_pool_close(pool));
  EXPECT(ORTRACE_STALE, ortrace_pool_close(pool));
}

PART(bad_arguments) {
  EXPECT(ORTRACE_INVALID, ortrace_env_acquire(NULL, 0, NULL));
  CHECK(strcmp(ortrace_last_error(), "ortrace_env_acquire: env is NULL") == 0);
  EXPECT(ORTRACE_INVALID, ortrace_env_acquire(NULL, 1, &env));
  EXPECT(ORTRACE_INVALID, ortrace_env_acquire(&two_workers, SIZE_MAX, &env));
  EXPECT(ORTRACE_INVALID, ortrace_thread_start(NULL, NULL, NULL, &thread));
  ortrace_pool_options bad[] = {
      {.workers = -1},
      {.reserved = {0, 1}},
      {.thread = {.create = host_create}},
      {.thread = {.cpu_count = 1}},
      {.thread = {.stack_size = SIZE_MAX}},
  };
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) EXPECT(ORTRACE_INVALID, ortrace_pool_create(&bad[i], &pool));
  set_up();
  EXPECT(ORTRACE_INVALID, ortrace_pool_parallel_for(pool, SIZE_MAX, 0, stop, NULL));
  EXPECT(ORTRACE_NO_POOL, ortrace_env_pool(env, NULL, &pool));
  OK(ortrace_env_release(env));
}

// Many more keys than a thread's cache has room for, on two threads.
enum { MANY = 300 };
static ortrace_key many[MANY];
static uintptr_t last_destroyed;

static void destroy_in_order(void *value) {
  void *own;
  OK(ortrace_key_get(many[(uintptr_t)value - 1], &own));
  CHECK(own == value && (uintptr_t)value == (last_destroyed + MANY - 2) % MANY + 1);
  last_destroyed = (uintptr_t)value;
  destroyed++;
}

static int use_many(void *unused) {
  for (uintptr_t i = 0; i < MANY; i++) OK(ortrace_key_set(many[i * 7 % MANY], (void *)(i * 7 % MANY + 1)));
  for (uintptr_t i = 0; i < 2 * MANY; i++) {
    OK(ortrace_key_get(many[i % MANY], &unused));
    CHECK(unused == (void *)(i % MANY + 1));
  }
  return 0;
}

PART(many_keys) {
  set_up();
  for (int i = 0; i < MANY; i++) OK(ortrace_key_create(env, destroy_in_order, &many[i]));
  run(use_many, NULL);
  use_many(NULL);
  last_destroyed = 1;
  OK(ortrace_env_release(env));
  void *value;
  EXPECT(ORTRACE_STALE, ortrace_key_get(many[MANY - 1], &value));
  EXPECT(ORTRACE_STALE, ortrace_key_get((ortrace_key){0}, &value));
  CHECK(destroyed == 2 * MANY + 1);
}

static struct {
  const char *name;
  void (*check)(void);
} parts[64];
static int part_count;

void add_part(const char *name, void (*check)(void)) {
  parts[part_count].name = name;
  parts[part_count++].check = check;
}

// With no argument, lists the parts.
int main(int argc, char **argv) {
  sem_init(&gate, 0, 0);
  for (int i = 0; i < part_count; i++) {
    if (argc == 1) puts(parts[i].name);
    if (argc == 1 || strcmp(argv[1], parts[i].name)) continue;
    parts[i].check();
    return 0;
  }
  return argc != 1;
}
