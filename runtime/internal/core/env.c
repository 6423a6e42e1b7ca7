//go:build linux && cgo

// The Env, its references and its sessions, and their one order of teardown.

#include "core.h"

// A scope is the Env, a session, or a reference, which is like a session with no pools and no markers of its own.
// It stays in otr.objects until its teardown is over.
struct otr_scope {
  enum otr_kind kind;
  uint64_t id;
  struct otr_scope *env; // what a session or a reference holds
  size_t holders;        // of the Env
  struct otr_link keys;  // of the Env
  bool released, ends_env;
  uintptr_t caller; // of the release that began the teardown
  size_t count;
  struct otr_pool *pools[];
};

static const char *name_of(const char *name) { return name ? name : ""; }

static ortrace_status check(const ortrace_pool_options *pools, size_t count) {
  if (count > OTR_MAX_COUNT) return otr_fail(ORTRACE_INVALID, "%zu pools is more than %d", count, OTR_MAX_COUNT);
  if (count && !pools) return otr_fail(ORTRACE_INVALID, "pools is NULL, but its count is %zu", count);
  for (size_t i = 0; i < count; i++) {
    for (size_t j = 0; j < i; j++) {
      const char *name = name_of(pools[i].name);
      if (!strcmp(name, name_of(pools[j].name))) return otr_fail(ORTRACE_INVALID, "two pools are called \"%s\"", name);
    }
  }
  return ORTRACE_OK;
}

// These five need otr.lock.

static ortrace_status add_scope(enum otr_kind kind, struct otr_scope *env, size_t pools, struct otr_scope **scope) {
  struct otr_scope *s = calloc(1, sizeof *s + pools * sizeof *s->pools);
  uint64_t id = s ? otr_table_add(&otr.objects, s) : 0;
  if (!id) {
    free(s);
    return otr_fail(ORTRACE_FAILED, "no memory for an Env or a session");
  }
  s->kind = kind;
  s->id = id;
  s->env = env;
  otr_clear(&s->keys);
  if (env) env->holders++;
  *scope = s;
  return ORTRACE_OK;
}

static ortrace_status find_scope(enum otr_kind kind, uint64_t id, struct otr_scope **scope) {
  *scope = otr_find(kind, id);
  if (*scope && !(*scope)->released) return ORTRACE_OK;
  return otr_stale(kind == OTR_SESSION ? "session" : "Env reference", id, id <= otr.objects.inherited);
}

static ortrace_status find_pool(const struct otr_scope *s, const char *name, ortrace_pool *pool) {
  for (; s; s = s->env) {
    for (size_t i = 0; i < s->count; i++) {
      if (strcmp(s->pools[i]->name, name_of(name))) continue;
      pool->id = s->pools[i]->id;
      return ORTRACE_OK;
    }
  }
  return otr_fail(ORTRACE_NO_POOL, "no pool is called \"%s\"", name_of(name));
}

// Reports whether the holder was the last. The next acquire then makes a new Env.
static bool let_go(struct otr_scope *env, uintptr_t caller) {
  if (--env->holders) return false;
  otr.env = NULL;
  env->caller = caller;
  return true;
}

static ortrace_status add_reference(struct otr_scope *env, ortrace_env *handle) {
  struct otr_scope *reference;
  ortrace_status status = add_scope(OTR_REFERENCE, env, 0, &reference);
  if (!status) *handle = (ortrace_env){env->id, reference->id};
  return status;
}

// Stops at the first failure, and leaves the earlier pools for close_pools.
static ortrace_status start_pools(struct otr_scope *s, const ortrace_pool_options *pools, size_t count) {
  uint64_t env = s->env ? s->env->id : s->id;
  if (otr_layer.made) otr_layer.made(s->id, 0);
  otr_mark(s->env ? OTR_SESSION_CREATE : OTR_ENV_CREATE, s->id, s->env ? env : 0, s->caller);
  for (; s->count < count; s->count++) {
    ortrace_status status = otr_pool_create(&pools[s->count], s->id, env, s->caller, &s->pools[s->count]);
    if (status) return status;
  }
  return ORTRACE_OK;
}

static ortrace_status close_pools(struct otr_scope *s, bool patient) {
  for (; s->count; s->count--) {
    s->pools[s->count - 1]->closer = s->caller;
    ortrace_status status = otr_pool_finish(s->pools[s->count - 1], patient);
    if (status) return status;
  }
  return ORTRACE_OK;
}

static ortrace_status remove_scope(uint64_t id) {
  otr_lock();
  otr_forget(id);
  otr_unlock();
  if (otr_layer.gone) otr_layer.gone(id);
  return ORTRACE_OK;
}

static ortrace_status finish_env(void *scope, bool patient) {
  struct otr_scope *env = scope;
  ortrace_status status = close_pools(env, patient);
  if (status) return status;
  otr_lock();
  status = otr_keys_close(&env->keys);
  otr_unlock();
  if (status) return status;
  otr_mark(OTR_ENV_DESTROY, env->id, 0, env->caller);
  return remove_scope(env->id);
}

static ortrace_status finish_session(void *scope, bool patient) {
  struct otr_scope *s = scope;
  ortrace_status status = close_pools(s, patient);
  if (status) return status;
  if (!s->ends_env) {
    otr_mark(OTR_SESSION_DESTROY, s->id, s->env->id, s->caller);
    otr_lock();
    s->ends_env = let_go(s->env, s->caller);
    otr_unlock();
  }
  if (s->ends_env) status = finish_env(s->env, patient);
  return status ? status : remove_scope(s->id);
}

// A teardown joins some of the Env's workers, and the tasks that it drains may be waiting for any of the others.
static bool on_worker_of(const struct otr_scope *env) { return otr_self.pool && otr_self.pool->env == env->id; }

static ortrace_status make_env(const ortrace_pool_options *pools, size_t count, uintptr_t caller, ortrace_env *handle) {
  struct otr_scope *env;
  ortrace_status status = add_scope(OTR_ENV, NULL, count, &env);
  if (status) return status;
  env->caller = caller;
  otr_unlock();
  status = start_pools(env, pools, count);
  otr_lock();
  if (!status) status = add_reference(env, handle);
  if (!status) {
    otr.env = env;
    return ORTRACE_OK;
  }
  otr_unlock();
  otr_mark(OTR_ENV_RELEASE, env->id, 0, caller);
  finish_env(env, true);
  otr_lock();
  return status;
}

static ortrace_status share_env(const ortrace_pool_options *pools, size_t count, uintptr_t caller,
                                ortrace_env *handle) {
  for (size_t i = 0; i < count; i++) {
    if (find_pool(otr.env, pools[i].name, &(ortrace_pool){0}) == ORTRACE_OK) continue;
    return otr_fail(ORTRACE_NO_POOL, "the Env that an earlier call made has no pool \"%s\"", name_of(pools[i].name));
  }
  ortrace_status status = add_reference(otr.env, handle);
  if (!status) otr_mark(OTR_ENV_CREATE, handle->id, 0, caller);
  return status;
}

ortrace_status ortrace_env_acquire(const ortrace_pool_options *pools, size_t count, ortrace_env *env) {
  uintptr_t caller = OTR_CALLER();
  OTR_RESULT(env);
  ortrace_status status = check(pools, count);
  if (status) return status;
  pthread_mutex_lock(&otr.construction);
  otr_lock();
  status = otr.env ? share_env(pools, count, caller, env) : make_env(pools, count, caller, env);
  otr_unlock();
  pthread_mutex_unlock(&otr.construction);
  return status;
}

// A child's trace has never seen the objects of its parent, so their refusal fires no marker.
static void mark_release(enum otr_marker marker, uint64_t id, uint64_t owner, uintptr_t caller) {
  if (id > otr.objects.inherited) otr_mark(marker, id, owner, caller);
}

ortrace_status ortrace_env_release(ortrace_env handle) {
  uintptr_t caller = OTR_CALLER();
  if (!handle.id) return ORTRACE_OK;
  mark_release(OTR_ENV_RELEASE, handle.id, 0, caller);
  struct otr_scope *reference;
  otr_lock();
  ortrace_status status = find_scope(OTR_REFERENCE, handle.reference, &reference);
  struct otr_scope *env = status ? NULL : reference->env;
  if (env) otr_forget(handle.reference);
  bool last = env && let_go(env, caller);
  otr_unlock();
  return last ? otr_tear_down(finish_env, env, on_worker_of(env)) : status;
}

ortrace_status ortrace_session_create(ortrace_env env, const ortrace_pool_options *pools, size_t count,
                                      ortrace_session *session) {
  uintptr_t caller = OTR_CALLER();
  OTR_RESULT(session);
  ortrace_status status = check(pools, count);
  if (status) return status;
  struct otr_scope *reference, *s = NULL;
  otr_lock();
  status = find_scope(OTR_REFERENCE, env.reference, &reference);
  if (!status) status = add_scope(OTR_SESSION, reference->env, count, &s);
  otr_unlock();
  if (status) return status;
  s->caller = caller;
  status = start_pools(s, pools, count);
  if (!status) {
    *session = (ortrace_session){s->id, s->env->id};
    return ORTRACE_OK;
  }
  otr_mark(OTR_SESSION_RELEASE, s->id, s->env->id, caller);
  otr_tear_down(finish_session, s, false);
  return status;
}

ortrace_status ortrace_session_release(ortrace_session session) {
  uintptr_t caller = OTR_CALLER();
  if (!session.id) return ORTRACE_OK;
  mark_release(OTR_SESSION_RELEASE, session.id, session.env_id, caller);
  struct otr_scope *s;
  otr_lock();
  ortrace_status status = find_scope(OTR_SESSION, session.id, &s);
  if (!status) s->released = true;
  otr_unlock();
  if (status) return status;
  s->caller = caller;
  return otr_tear_down(finish_session, s, on_worker_of(s->env));
}

static ortrace_status look_up_pool(enum otr_kind kind, uint64_t id, const char *name, ortrace_pool *pool) {
  struct otr_scope *s;
  otr_lock();
  ortrace_status status = find_scope(kind, id, &s);
  if (!status) status = find_pool(s, name, pool);
  otr_unlock();
  return status;
}

ortrace_status ortrace_env_pool(ortrace_env env, const char *name, ortrace_pool *pool) {
  OTR_RESULT(pool);
  return look_up_pool(OTR_REFERENCE, env.reference, name, pool);
}

ortrace_status ortrace_session_pool(ortrace_session session, const char *name, ortrace_pool *pool) {
  OTR_RESULT(pool);
  return look_up_pool(OTR_SESSION, session.id, name, pool);
}

ortrace_status ortrace_key_create(ortrace_env env, void (*destroy)(void *), ortrace_key *key) {
  OTR_RESULT(key);
  struct otr_scope *reference = NULL;
  otr_lock();
  ortrace_status status = env.id ? find_scope(OTR_REFERENCE, env.reference, &reference) : ORTRACE_OK;
  if (!status) status = otr_key_create(reference ? &reference->env->keys : NULL, destroy, key);
  otr_unlock();
  return status;
}
