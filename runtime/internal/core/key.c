//go:build linux && cgo

// Any number of keys over one pthread key.
//
// A thread's values are in its record, on the heap and under otr.lock, so that whoever closes a key can take them. A
// thread reads them through a cache that nobody else touches, and that it empties whenever any key has been closed.
//
// The pthread key and the records exist only while something holds them: an open key, an unjoined thread of ours, or
// a thread that is detaching. When the last hold is dropped they all go, and libc is left with no pointer into the
// library. Threads that live on learn from the era that their records are gone.

#include <errno.h>

#include "core.h"

struct key {
  struct otr_link link; // in its Env
  uint64_t id, closer;
  void (*destroy)(void *);
  struct otr_link values, dying; // dying ones are in the destructor, on their own threads
};

struct value {
  struct otr_link link; // in its key, until it is spent
  struct otr_record *record;
  uint64_t key;
  void *pointer;
  bool spent;
};

struct otr_record {
  struct otr_link link;
  uint64_t id, who;
  struct value **values; // oldest key first
  size_t count, capacity;
};

// A child keeps these across a fork.
static pthread_key_t exit_key;
static atomic_bool has_exit_key;

static struct otr_record *own_record(void) { return otr_self.record_era == otr.record_era ? otr_self.record : NULL; }

static void empty_cache(void) {
  memset(otr_self.cache, 0, sizeof otr_self.cache);
  otr_self.key_epoch = otr.key_epoch;
}

// Returns where the key's value is or belongs.
static size_t position(const struct otr_record *r, uint64_t key) {
  size_t lo = 0, hi = r->count;
  while (lo < hi) {
    size_t middle = lo + (hi - lo) / 2;
    if (r->values[middle]->key < key) lo = middle + 1;
    else hi = middle;
  }
  return lo;
}

static struct value *find_value(const struct otr_record *r, uint64_t key) {
  size_t i = position(r, key);
  return i < r->count && r->values[i]->key == key ? r->values[i] : NULL;
}

static struct value *add_value(struct otr_record *r, struct key *k) {
  if (r->count == r->capacity) {
    struct value **values = realloc(r->values, (2 * r->capacity + 4) * sizeof *values);
    if (!values) return NULL;
    r->values = values;
    r->capacity = 2 * r->capacity + 4;
  }
  struct value *v = malloc(sizeof *v);
  if (!v) return NULL;
  *v = (struct value){.record = r, .key = k->id};
  otr_append(&k->values, &v->link);
  size_t i = position(r, k->id);
  memmove(&r->values[i + 1], &r->values[i], (r->count++ - i) * sizeof v);
  r->values[i] = v;
  return v;
}

static void remove_value(struct value *v) {
  struct otr_record *r = v->record;
  size_t i = position(r, v->key);
  memmove(&r->values[i], &r->values[i + 1], (--r->count - i) * sizeof v);
  otr_unlink(&v->link);
  free(v);
}

static void remove_record(struct otr_record *r) {
  if (r->who == otr_self.who) otr_mark(OTR_THREAD_DETACH, r->id, 0, 0);
  while (r->count) remove_value(r->values[r->count - 1]);
  otr_unlink(&r->link);
  free(r->values);
  free(r);
}

// Calls the destructor without the lock. Returns false in the child if it forked.
static bool destroy(const struct key *k, void *pointer) {
  void (*destructor)(void *) = k->destroy;
  if (!destructor || !pointer) return true;
  unsigned forks = otr.forks;
  struct otr_slot outer = otr_self.dying;
  otr_self.dying = (struct otr_slot){k->id, pointer};
  otr_unlock();
  destructor(pointer);
  otr_lock();
  if (forks != otr.forks) return false;
  otr_self.dying = outer;
  return true;
}

// It looks afresh each time, because destructors may set values.
static struct value *newest_unspent(const struct otr_record *r) {
  for (size_t i = r->count; i--;) {
    if (!r->values[i]->spent && r->values[i]->pointer) return r->values[i];
  }
  return NULL;
}

static void detach(void) {
  struct otr_record *r = own_record();
  if (!r) return;
  otr.key_holds++;
  for (struct value *v; (v = newest_unspent(r));) {
    struct key *k = otr_table_find(&otr.keys, v->key);
    v->spent = true;
    otr_unlink(&v->link);
    otr_append(&k->dying, &v->link);
    empty_cache();
    if (!destroy(k, v->pointer)) return;
    otr_unlink(&v->link);
    otr_wake(v);
  }
  empty_cache();
  remove_record(r);
  otr_self.record = NULL;
  otr_keys_drop();
}

__attribute__((noinline)) static void arrive_and_detach(void) {
  otr_lock();
  if (--otr.arriving == 0) otr_wake(&otr.arriving);
  otr_self.exiting = true;
  detach();
  otr_self.detached = true;
}

// The last release waits for every thread that has been counted here, and then the library may be unmapped at once.
// So the unlock has to be a tail call, which returns straight to libc. The pointer makes it one on i386 too, where a
// call through the PLT cannot be.
static void on_thread_exit(void *unused) {
  static int (*const volatile unlock)(pthread_mutex_t *) = pthread_mutex_unlock;
  (void)unused;
  otr.arriving++;
  arrive_and_detach();
  unlock(&otr.lock);
}

// Detaches a thread that goes on, and may attach again.
void otr_detach_early(void) {
  otr_lock();
  pthread_setspecific(exit_key, NULL);
  detach();
  otr_unlock();
}

ortrace_status otr_keys_hold(void) {
  int error = has_exit_key ? 0 : pthread_key_create(&exit_key, on_thread_exit);
  if (error) return otr_refused(error, "make a pthread key for", "ortrace_rt");
  has_exit_key = true;
  if (otr.key_holds++ == 0) otr_clear(&otr.records);
  return ORTRACE_OK;
}

void otr_keys_drop(void) {
  if (--otr.key_holds) return;
  while (!otr_empty(&otr.records)) remove_record((struct otr_record *)otr.records.next);
  otr.record_era++;
#ifdef __GLIBC__ // musl never unloads a library, and before 1.2.4 a forked child can hang on its lock of the keys
  has_exit_key = false;
  pthread_key_delete(exit_key);
#endif
  while (otr.arriving) otr_block((struct otr_wait){.subject = &otr.arriving});
}

void otr_keys_forked(void) {
  if (has_exit_key) pthread_setspecific(exit_key, NULL);
}

// Gives the calling thread a record if it has none, and returns an errno. Something must be holding the keys.
int otr_attach(void) {
  if (own_record()) return 0;
  struct otr_record *r = calloc(1, sizeof *r);
  int error = r ? pthread_setspecific(exit_key, &otr) : ENOMEM;
  if (error) {
    free(r);
    return error;
  }
  r->id = ++otr.objects.latest;
  r->who = otr_who();
  otr_append(&otr.records, &r->link);
  otr_self.record = r;
  otr_self.record_era = otr.record_era;
  otr_mark(OTR_THREAD_ATTACH, r->id, 0, 0);
  return 0;
}

ortrace_status otr_key_create(struct otr_link *owner, void (*destructor)(void *), ortrace_key *key) {
  ortrace_status status = otr_keys_hold();
  if (status) return status;
  struct key *k = malloc(sizeof *k);
  key->id = k ? otr_table_add(&otr.keys, k) : 0;
  if (!key->id) {
    free(k);
    otr_keys_drop();
    return otr_fail(ORTRACE_FAILED, "no memory for a key");
  }
  *k = (struct key){.id = key->id, .destroy = destructor};
  otr_clear(&k->values);
  otr_clear(&k->dying);
  otr_clear(&k->link);
  if (owner) otr_append(owner, &k->link);
  return ORTRACE_OK;
}

static ortrace_status stale_key(uint64_t id) { return otr_stale("key", id, id <= otr.keys.inherited); }

// Stores the thread's value in *pointer, after taking a new one from there if it is to be replaced.
static ortrace_status use(uint64_t id, void **pointer, bool replace) {
  struct key *k = otr_table_find(&otr.keys, id);
  if (!k || k->closer) return stale_key(id);
  if (otr_self.detached) return otr_fail(ORTRACE_DETACHED, "the thread has detached");
  if (otr_attach()) return otr_fail(ORTRACE_FAILED, "no memory to attach the thread");
  struct value *v = find_value(otr_self.record, id);
  if (v && v->spent) return otr_fail(ORTRACE_DETACHED, "the exiting thread has already destroyed this key's value");
  if (!v && replace) v = add_value(otr_self.record, k);
  if (!v && replace) return otr_fail(ORTRACE_FAILED, "no memory for a key's value");

  void *old = v ? v->pointer : NULL;
  if (replace) v->pointer = *pointer;
  if (otr_self.key_epoch != otr.key_epoch) empty_cache();
  otr_self.cache[id % OTR_CACHED_KEYS] = (struct otr_slot){id, replace ? *pointer : old};
  *pointer = old;
  return ORTRACE_OK;
}

static ortrace_status lock_and_use(uint64_t id, void **pointer, bool replace) {
  bool attaches = !otr_self.record && !otr_self.detached;
  ortrace_status status = attaches && otr_layer.admit ? otr_layer.admit() : ORTRACE_OK;
  if (status) return status;
  otr_lock();
  status = use(id, pointer, replace);
  otr_unlock();
  return status;
}

__attribute__((noinline, cold)) static ortrace_status get_uncached(ortrace_key key, void **value) {
  if (!value) return otr_fail(ORTRACE_INVALID, "ortrace_key_get: value is NULL");
  *value = otr_self.dying.id == key.id ? otr_self.dying.object : NULL;
  return *value ? ORTRACE_OK : lock_and_use(key.id, value, false);
}

ortrace_status ortrace_key_get(ortrace_key key, void **value) {
  const struct otr_self *self = &otr_self;
  const struct otr_slot *cached = &self->cache[key.id % OTR_CACHED_KEYS];
  uintptr_t epoch = atomic_load_explicit(&otr.key_epoch, memory_order_relaxed);
  uint64_t differs = (cached->id ^ key.id) | (self->key_epoch ^ epoch);
  // A zero handle would match an empty slot.
  if (__builtin_expect(differs || !key.id || !value, false)) return get_uncached(key, value);
  *value = cached->object;
  return ORTRACE_OK;
}

ortrace_status ortrace_key_set(ortrace_key key, void *value) { return lock_and_use(key.id, &value, true); }

ortrace_status otr_key_swap(ortrace_key key, void **value) { return lock_and_use(key.id, value, true); }

static ortrace_status close_key(struct key *k) {
  k->closer = otr_who();
  otr.key_epoch++;
  while (!otr_empty(&k->values)) {
    struct value *v = (struct value *)k->values.next;
    void *pointer = v->pointer;
    remove_value(v);
    if (!destroy(k, pointer)) return otr_forked();
  }
  while (!otr_empty(&k->dying)) {
    struct value *v = (struct value *)k->dying.next;
    ortrace_status status = otr_block((struct otr_wait){.subject = v, .on = v->record->who, .refusal = OTR_KEY_WAIT});
    if (status == ORTRACE_FORKED) return status;
    // That destructor is this thread's caller, or is waiting for this thread.
    if (status && k->dying.next == (struct otr_link *)v) otr_unlink(&v->link);
  }
  otr_unlink(&k->link);
  otr_table_remove(&otr.keys, k->id);
  otr_table_trim(&otr.keys);
  otr_wake(k);
  free(k);
  otr_keys_drop();
  return ORTRACE_OK;
}

ortrace_status ortrace_key_close(ortrace_key key) {
  if (!key.id) return ORTRACE_OK;
  otr_lock();
  struct key *k = otr_table_find(&otr.keys, key.id);
  ortrace_status status = k && !k->closer ? close_key(k) : stale_key(key.id);
  otr_unlock();
  return status;
}

// Closes an Env's keys, newest first, and waits for those that another thread is closing.
ortrace_status otr_keys_close(struct otr_link *owner) {
  while (!otr_empty(owner)) {
    struct key *k = (struct key *)owner->prev;
    struct otr_wait wait = {.subject = k, .on = k->closer, .refusal = OTR_KEY_WAIT};
    ortrace_status status = k->closer ? otr_block(wait) : close_key(k);
    if (status == ORTRACE_FORKED) return status;
    if (status && owner->prev == (struct otr_link *)k) otr_unlink(&k->link);
  }
  return ORTRACE_OK;
}
