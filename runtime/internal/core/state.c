//go:build linux && cgo

// The process's state: handles, errors, and what a fork does to them.

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core.h"

struct otr_state otr;
struct otr_layer otr_layer;
_Thread_local struct otr_self otr_self;

// A table needs no hashing, because it chooses the ids: the next number whose slot is free. Ids that differ modulo
// the capacity still do when it doubles. It is kept half empty, so that few numbers are skipped.
uint64_t otr_table_add(struct otr_table *table, void *object) {
  if (2 * table->count >= table->capacity) {
    size_t capacity = table->capacity ? 2 * table->capacity : OTR_CACHED_KEYS;
    struct otr_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots) return 0;
    for (size_t i = 0; i < table->capacity; i++) {
      if (table->slots[i].id) slots[table->slots[i].id & (capacity - 1)] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
  }
  struct otr_slot *slot;
  do slot = &table->slots[++table->latest & (table->capacity - 1)];
  while (slot->id);
  *slot = (struct otr_slot){table->latest, object};
  table->count++;
  return slot->id;
}

void otr_table_remove(struct otr_table *table, uint64_t id) {
  table->slots[id & (table->capacity - 1)] = (struct otr_slot){0};
  table->count--;
}

// Frees the slots if none is in use, so that nothing is left to free when the library is unloaded.
void otr_table_trim(struct otr_table *table) {
  if (table->count) return;
  free(table->slots);
  table->slots = NULL;
  table->capacity = 0;
}

void *otr_find(enum otr_kind kind, uint64_t id) {
  enum otr_kind *object = otr_table_find(&otr.objects, id);
  return object && *object == kind ? object : NULL;
}

// Removes an object from the table and frees it.
void otr_forget(uint64_t id) {
  free(otr_table_find(&otr.objects, id));
  otr_table_remove(&otr.objects, id);
  otr_table_trim(&otr.objects);
}

// Returns the calling thread's number. Unlike a pthread_t or a tid, it never passes to another thread.
uintptr_t otr_who(void) {
  static _Atomic uintptr_t latest;
  if (!otr_self.who) otr_self.who = ++latest;
  return otr_self.who;
}

uintptr_t otr_caller(void *return_address) {
  uintptr_t caller = otr_self.caller ? otr_self.caller : (uintptr_t)return_address;
  otr_self.caller = 0;
  return caller;
}

const char *ortrace_last_error(void) { return otr_self.error; }

ortrace_status otr_fail(ortrace_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(otr_self.error, sizeof otr_self.error, format, args);
  va_end(args);
  otr_self.cause = 0;
  return status;
}

ortrace_status otr_refused(int cause, const char *what, const char *name) {
  otr_fail(ORTRACE_FAILED, "cannot %s \"%.60s\": %s", what, name, strerror(cause));
  otr_self.cause = cause;
  return ORTRACE_FAILED;
}

ortrace_status otr_stale(const char *kind, uint64_t id, bool inherited) {
  if (id && inherited) return otr_fail(ORTRACE_FORKED, "%s %" PRIu64 " was made before this process forked", kind, id);
  return otr_fail(ORTRACE_STALE, "%s %" PRIu64 " has been released, or was never valid", kind, id);
}

ortrace_status otr_forked(void) { return otr_fail(ORTRACE_FORKED, "a callback forked, and this is the child"); }

// The parent's other threads stopped wherever they were, so the child trusts nothing but the counters, and abandons
// the rest without reading it. For the same reason a fork need not take any lock first. Code that was in a callback
// on the forking thread sees otr.forks change, and backs out without touching its objects.
static void start_afresh(void) {
  // A leak checker finds the abandoned objects here. A daemon forks twice.
  static struct otr_state ancestors[3] __attribute__((used));
  struct otr_state *parent = &ancestors[otr.forks % 3];
  *parent = otr;
  memset(&otr, 0, sizeof otr);
  otr.forks = parent->forks + 1;
  otr.objects.latest = otr.objects.inherited = parent->objects.latest;
  otr.keys.latest = otr.keys.inherited = parent->keys.latest;
  for (int i = 0; i < OTR_SHARDS; i++) {
    otr.shards[i].tasks.latest = otr.shards[i].tasks.inherited = parent->shards[i].tasks.latest;
  }
  memset(&otr_self, 0, sizeof otr_self);
  otr_keys_forked();
}

// At first use would be too late for a fork that another thread has begun. The priority puts this before the host's
// constructors in a static link. libc drops the handler when it unloads the library.
__attribute__((constructor(101))) static void watch_forks(void) { pthread_atfork(NULL, NULL, start_afresh); }
