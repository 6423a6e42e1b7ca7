/* The ortrace runtime: joinable threads, thread-local keys, worker pools, and
 * an Env that tears them down in one order. For C99 and C++11 or later.
 *
 *   cc host.c $(pkg-config --cflags --libs ortrace-rt)
 *
 * Any thread may call any function, also from an exit handler, a static
 * destructor or a key destructor. Callbacks must return: no exception, longjmp,
 * pthread_exit or cancellation may leave one.
 *
 * Objects are named by handles, which are plain values and are never reused. A
 * handle that has been released is refused with ORTRACE_STALE. Releasing,
 * closing or joining an all-zero handle does nothing and succeeds. A function
 * that fails sets the handle it would have returned to zero.
 *
 * The child of a fork starts afresh, and its parent's handles are refused there
 * with ORTRACE_FORKED. ortrace_rt.hpp wraps all this for C++.
 *
 * Start every options struct from all zeros, which asks for the defaults, as
 * does passing NULL. The library keeps no pointer to one. */
#ifndef ORTRACE_RT_H
#define ORTRACE_RT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ortrace_status {
  ORTRACE_OK = 0,
  ORTRACE_INVALID = 1,  /* a bad argument or option */
  ORTRACE_FAILED = 2,   /* the system or the host's hook refused */
  ORTRACE_STALE = 3,    /* the object has been released, closed or joined */
  ORTRACE_NO_POOL = 4,  /* no pool has that name */
  ORTRACE_OWNED = 5,    /* the pool belongs to an Env or a session */
  ORTRACE_DETACHED = 6, /* the thread is past using this key */
  ORTRACE_DEADLOCK = 7, /* the thread would wait for itself, directly or through others */
  ORTRACE_CANCELED = 8, /* the task never ran, or a loop's body stopped the loop */
  ORTRACE_FORKED = 9    /* the object belongs to the parent of this forked process */
} ortrace_status;

/* Describes the calling thread's latest failure. Valid until its next one. */
const char *ortrace_last_error(void);

/* The id of an Env, a session or a pool is the one that traces show. */
typedef struct ortrace_env { uint64_t id, reference; } ortrace_env;
typedef struct ortrace_session { uint64_t id, env_id; } ortrace_session;
typedef struct ortrace_pool { uint64_t id; } ortrace_pool;
typedef struct ortrace_task { uint64_t id; } ortrace_task;
typedef struct ortrace_thread { uint64_t id; } ortrace_thread;
typedef struct ortrace_key { uint64_t id; } ortrace_key;

/* Threads */

typedef struct ortrace_thread_options {
  const char *name;  /* Linux keeps 15 bytes */
  size_t stack_size; /* 0 for libc's default, or at least 64 KiB */
  const int *cpus;   /* the processors the thread may run on */
  size_t cpu_count;  /* 0 to inherit them */

  /* Both or neither, and then no stack_size: the host makes the thread. create
   * has run(arg) called on a new thread and returns something for join, or
   * returns NULL without calling it. Neither may call an ortrace_env_ or
   * ortrace_session_ function. */
  void *(*create)(void *context, void (*run)(void *arg), void *arg);
  void (*join)(void *context, void *thread);
  void *context;

  uintptr_t reserved[4]; /* must be zero */
} ortrace_thread_options;

/* Calls run(arg) on a new thread, which must be joined. */
ortrace_status ortrace_thread_start(const ortrace_thread_options *options, void (*run)(void *arg), void *arg,
                                    ortrace_thread *thread);

/* Waits until the thread has exited and its key destructors have run. */
ortrace_status ortrace_thread_join(ortrace_thread thread);

/* These fit OrtCustomCreateThreadFn and OrtCustomJoinThreadFn. The creation
 * options are NULL or an ortrace_thread_options that outlives every creation. */
struct OrtCustomHandleType;
const struct OrtCustomHandleType *ortrace_ort_create_thread(void *options, void (*run)(void *arg), void *arg);
void ortrace_ort_join_thread(const struct OrtCustomHandleType *thread);

/* Keys
 *
 * Any thread may use a key. It attaches at first use, and detaches when it
 * exits: after its thread_local objects have been destroyed, each value that is
 * not NULL is handed to its key's destructor, once, newest key first. A
 * destructor may get its own key, which still yields the value, and may get and
 * set any key whose destructor has not been called. Other uses from then on
 * fail with ORTRACE_DETACHED. */

/* Makes a key. destroy may be NULL. Unless env is all zeros, the Env closes the
 * key once it has joined its workers. */
ortrace_status ortrace_key_create(ortrace_env env, void (*destroy)(void *value), ortrace_key *key);

/* Gets the calling thread's value: NULL if it has none, and on failure. */
ortrace_status ortrace_key_get(ortrace_key key, void **value);

/* Sets the calling thread's value. A value that it replaces is not destroyed. */
ortrace_status ortrace_key_set(ortrace_key key, void *value);

/* Destroys, on the calling thread, the values that live threads still hold, and
 * waits for the destructors that exiting threads have begun. No destructor runs
 * afterwards, so the library that contains it may be unloaded. */
ortrace_status ortrace_key_close(ortrace_key key);

/* Pools */

typedef struct ortrace_pool_options {
  const char *name;              /* within an Env or a session; NULL is "" */
  int workers;                   /* 0 for one fewer than the processors, but at least 1 */
  int spin_us;                   /* how long an idle worker spins: 0 for 100, negative for not at all */
  ortrace_thread_options thread; /* worker i is "NAME-i", after this name or else the pool's */
  uintptr_t reserved[4];         /* must be zero */
} ortrace_pool_options;

/* Starts a pool that belongs to no Env. */
ortrace_status ortrace_pool_create(const ortrace_pool_options *options, ortrace_pool *pool);

/* Refuses new work except from the pool's own workers, finishes what is queued,
 * and joins the workers. On one of them, or on a thread that they are waiting
 * to join, it does so in the background. */
ortrace_status ortrace_pool_close(ortrace_pool pool);

/* Queues run(arg). Unless task is NULL, it must be passed to ortrace_task_wait. */
ortrace_status ortrace_pool_submit(ortrace_pool pool, int (*run)(void *arg), void *arg, ortrace_task *task);

/* Keeps the task from starting. One that has begun is not disturbed. */
ortrace_status ortrace_task_cancel(ortrace_task task);

/* Waits for the task, stores what it returned unless result is NULL, and
 * releases the handle. A worker runs an unstarted task of its own pool itself.
 * If the task is waiting for this thread, the result is ORTRACE_DEADLOCK and the
 * handle stays valid. */
ortrace_status ortrace_task_wait(ortrace_task task, int *result);

/* Calls body on disjoint chunks [lo, hi) that cover [0, n), on the workers and
 * the calling thread. Loops may nest. Chunks hold grain indices, or a suitable
 * number if grain is 0. A body that returns non-zero stops further chunks from
 * starting, and the result is ORTRACE_CANCELED. */
ortrace_status ortrace_pool_parallel_for(ortrace_pool pool, size_t n, size_t grain,
                                         int (*body)(void *arg, size_t lo, size_t hi), void *arg);

/* The Env and its sessions */

/* Returns a new reference to the process's Env. If there is none, it is made
 * with the given pools; otherwise it must already have pools of those names. */
ortrace_status ortrace_env_acquire(const ortrace_pool_options *pools, size_t count, ortrace_env *env);

/* Gives up a reference. When no reference and no session is left, the pools are
 * drained and joined, last to first, and then the keys are closed, newest first.
 * On a worker of the Env or of a session, that happens in the background. */
ortrace_status ortrace_env_release(ortrace_env env);

ortrace_status ortrace_env_pool(ortrace_env env, const char *name, ortrace_pool *pool);

/* Starts a session that owns the given pools and keeps the Env alive. */
ortrace_status ortrace_session_create(ortrace_env env, const ortrace_pool_options *pools, size_t count,
                                      ortrace_session *session);

/* Drains and joins the session's pools, and then lets go of the Env. On a worker
 * of the Env or of a session, that happens in the background. */
ortrace_status ortrace_session_release(ortrace_session session);

/* Finds the session's own pool of that name, or else the Env's. */
ortrace_status ortrace_session_pool(ortrace_session session, const char *name, ortrace_pool *pool);

/* Waits for every teardown that was left to the background. Such a teardown
 * waits for workers and destructors, so a worker, or a destructor that one is
 * waiting for, is refused with ORTRACE_DEADLOCK. Call this before unloading the
 * library if a worker may have released or closed anything. */
ortrace_status ortrace_await_teardown(void);

#ifdef __cplusplus
}
#endif

#endif
