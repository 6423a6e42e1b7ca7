//go:build linux && cgo

// Waiting, deadlocks, and teardowns that go on in the background.
//
// Every thread that sleeps in the library for another is listed in otr.waits with what it needs: one thread, or, for a
// queued task, any worker of a pool. A deadlock can only begin when a thread joins that list, so the newcomer follows
// the needs from its own. If every thread that it reaches is asleep too, none of them can ever wake. Should one of
// them be waiting for a queued task, a worker of that task's pool is woken to run it, as an errand on top of its own
// wait. Otherwise the cycle is real, and one of the waits is refused.

#include <errno.h>

#include "core.h"

static bool is_stuck(struct otr_wait *wait);

static bool thread_is_stuck(uint64_t who, bool if_exiting) {
  for (struct otr_wait *w = otr.waits; w; w = w->next) {
    if (w->who == who) return (w->exiting || !if_exiting) && is_stuck(w);
  }
  return false;
}

// The pool is read only through its sleeping workers, which keep it alive.
static bool pool_is_stuck(const struct otr_pool *pool) {
  int asleep = 0;
  for (struct otr_wait *w = otr.waits; w; w = w->next) asleep += w->pool == pool;
  if (!asleep || asleep < pool->size) return false;
  for (struct otr_wait *w = otr.waits; w; w = w->next) {
    if (w->pool == pool && !is_stuck(w)) return false;
  }
  return true;
}

static bool is_stuck(struct otr_wait *wait) {
  if (wait->over) return false;
  if (wait->seen) return true;
  wait->seen = true;
  if (!wait->task) return thread_is_stuck(wait->on, wait->if_exiting);
  if (otr_task_done(wait->task)) return false;
  uint64_t runner = wait->task->runner;
  return runner ? thread_is_stuck(runner, false) : pool_is_stuck(wait->task->pool);
}

static void rouse(struct otr_wait *wait) {
  wait->over = true;
  wait->waker_cpu = sched_getcpu();
  if (wait->sleep) pthread_cond_signal(wait->sleep);
}

static bool can_be_roused(const struct otr_wait *wait) { return wait->seen && (wait->sleep || wait == otr.waits); }

static bool give_errand(void) {
  for (struct otr_wait *w = otr.waits; w; w = w->next) {
    if (!w->seen || !w->task || w->task->runner) continue;
    for (struct otr_wait *worker = otr.waits; worker; worker = worker->next) {
      if (worker->pool != w->task->pool || !worker->sleep) continue;
      worker->errand = w->task->handle;
      rouse(worker);
      return true;
    }
  }
  return false;
}

static void refuse_one(void) {
  struct otr_wait *chosen = otr.waits;
  for (struct otr_wait *w = otr.waits; w; w = w->next) {
    if (can_be_roused(w) && w->refusal > chosen->refusal) chosen = w;
  }
  if (chosen->refusal == OTR_NEVER) return;
  chosen->refused = true;
  rouse(chosen);
}

// Lists the wait. It may be refused at once.
void otr_wait_begin(struct otr_wait *wait) {
  wait->who = otr_who();
  wait->pool = otr_self.pool;
  wait->exiting = otr_self.exiting;
  wait->next = otr.waits;
  otr.waits = wait;
  for (struct otr_wait *w = otr.waits; w; w = w->next) w->seen = false;
  if (is_stuck(wait) && !give_errand()) refuse_one();
}

void otr_wait_end(struct otr_wait *wait) {
  struct otr_wait **place = &otr.waits;
  while (*place != wait) place = &(*place)->next;
  *place = wait->next;
}

// Sleeps without the lock. ORTRACE_OK means only that the caller should look at its condition again.
ortrace_status otr_block(struct otr_wait wait) {
  pthread_cond_t sleep = PTHREAD_COND_INITIALIZER;
  int cancellation;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  wait.sleep = &sleep;
  otr_wait_begin(&wait);
  while (!wait.over) pthread_cond_wait(&sleep, &otr.lock);
  otr_wait_end(&wait);
  otr_self.crowded = wait.waker_cpu == sched_getcpu();
  pthread_cond_destroy(&sleep);
  pthread_setcancelstate(cancellation, NULL);
  if (!wait.errand) return wait.refused ? ORTRACE_DEADLOCK : ORTRACE_OK;

  unsigned forks = otr.forks;
  otr_unlock();
  otr_run_now(wait.errand);
  otr_lock();
  return forks == otr.forks ? ORTRACE_OK : otr_forked();
}

void otr_wake(const void *subject) {
  for (struct otr_wait *w = otr.waits; w; w = w->next) {
    if (w->subject == subject) rouse(w);
  }
}

// A job is a teardown on a thread of its own. The thread is joinable, because only a join proves that it has left the
// library's code. ortrace_await_teardown joins it, or else the next job to end does.
struct otr_job {
  struct otr_job *next;
  otr_teardown *teardown;
  void *object;
  pthread_t thread;
  uint64_t who; // the thread that has to move for the job to leave the list
  enum { UNSTARTED, RUNNING, ENDED, JOINING } stage;
};

// Joins the thread of a job that has ended, or does the work of one that never got a thread.
static void reap(struct otr_job *job) {
  unsigned forks = otr.forks;
  bool started = job->stage != UNSTARTED;
  int cancellation;
  job->stage = JOINING;
  job->who = otr_who();
  otr_unlock();
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  if (started) pthread_join(job->thread, NULL);
  else job->teardown(job->object, true);
  pthread_setcancelstate(cancellation, NULL);
  otr_lock();
  if (forks != otr.forks) return;
  struct otr_job **place = &otr.jobs;
  while (*place != job) place = &(*place)->next;
  *place = job->next;
  otr_wake(job);
  free(job);
}

static struct otr_job *ended_job(void) {
  struct otr_job *job = otr.jobs;
  while (job && job->stage != ENDED) job = job->next;
  return job;
}

static void run_job(void *arg) {
  struct otr_job *job = arg;
  otr_lock();
  job->who = otr_who();
  otr_wake(job);
  otr_unlock();
  if (job->teardown(job->object, true) == ORTRACE_FORKED) return;
  otr_lock();
  while (ended_job()) reap(ended_job());
  job->stage = ENDED;
  otr_wake(job);
  otr_unlock();
}

static void *job_main(void *job) {
  otr_live(run_job, job);
  return NULL;
}

// Tears down on the calling thread, and moves to the background if that would wait for this thread.
ortrace_status otr_tear_down(otr_teardown *teardown, void *object, bool in_background) {
  ortrace_status status = in_background ? ORTRACE_DEADLOCK : teardown(object, false);
  if (status != ORTRACE_DEADLOCK) return status;
  otr_lock();
  struct otr_job *job = malloc(sizeof *job);
  int error = ENOMEM;
  if (job) {
    *job = (struct otr_job){.next = otr.jobs, .teardown = teardown, .object = object};
    otr.jobs = job;
    error = pthread_create(&job->thread, NULL, job_main, job);
    job->stage = error ? UNSTARTED : RUNNING;
  }
  otr_unlock();
  return error ? otr_refused(error, "start thread", "teardown") : ORTRACE_OK;
}

ortrace_status ortrace_await_teardown(void) {
  if (otr_self.pool) return otr_fail(ORTRACE_DEADLOCK, "a worker cannot wait for teardown");
  ortrace_status status = ORTRACE_OK;
  otr_lock();
  while (otr.jobs && !status) {
    struct otr_job *job = otr.jobs;
    if (job->stage == ENDED || job->stage == UNSTARTED) reap(job);
    else status = otr_block((struct otr_wait){.subject = job, .on = job->who, .refusal = OTR_JOIN_WAIT});
  }
  otr_unlock();
  return status ? otr_fail(status, "a teardown is waiting for this thread") : ORTRACE_OK;
}
