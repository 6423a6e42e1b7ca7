// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The walk of the loader's lists, made at its call to debuggers because the
// process may have changed them, or be gone, by the time ortrace could look.
#pragma once
#include "memory.h"
#include "thread.h"

#define MAX_NAMESPACES 16
#define MAX_LIBRARIES 16384

// The fields of struct r_debug and struct link_map, in words.
enum { R_VERSION, R_MAP, R_BRK, R_STATE, R_LDBASE, R_NEXT };
enum { L_ADDR, L_NAME, L_LD, L_NEXT };

struct sighting {
	u64 pid, link_map;
};

// The time of the walk that last saw each entry. A link_map of 0 stands for the
// process's latest walk. An address is reused only after a walk that lacks it.
struct {
	MAP_NUMBER(type, MAP_LRU_HASH);
	MAP_NUMBER(max_entries, 4096);
	MAP_TYPE(key, struct sighting);
	MAP_TYPE(value, u64);
} sightings SEC(".maps");

INLINE void forget_libraries(u32 pid)
{
	bpf_map_delete_elem(&sightings, &(struct sighting){pid, 0});
}

struct walk {
	u64 r_debug, link_map;
	u64 previous, now;
	u32 word, count, state;
	bool failed;
};

INLINE u64 field(struct walk *w, u64 addr, u32 index)
{
	return read_word(addr + index * w->word, w->word);
}

// Since glibc 2.35 each namespace has an r_debug, chained from the first.
INLINE u64 next_namespace(struct walk *w)
{
	return (u32)field(w, w->r_debug, R_VERSION) >= 2 ? field(w, w->r_debug, R_NEXT) : 0;
}

// read_entry reads the fields of the entry at w->link_map at once: the cost is in the call, and lists can be long.
INLINE void read_entry(struct walk *w, u64 fields[L_NEXT + 1])
{
	if (w->word == 4) {
		for (u32 i = 0; i <= L_NEXT; i++)
			fields[i] = field(w, w->link_map, i);
	} else {
		bpf_copy_from_user(fields, (L_NEXT + 1) * sizeof *fields, w->link_map);
	}
}

// send_entry sends the entry at w->link_map, moves on to the next, and returns whether there was room.
GLOBAL int send_entry(struct thread *t, struct walk *w)
{
	struct control *c = control();
	if (!t || !w || !c)
		return 0;
	u64 fields[L_NEXT + 1] = {};
	read_entry(w, fields);
	u64 bias = fields[L_ADDR], name = fields[L_NAME];
	struct sighting key = {t->pid, w->link_map};
	w->link_map = fields[L_NEXT];
	u64 *seen = bpf_map_lookup_elem(&sightings, &key);
	struct listed *e;
	if (seen && *seen == w->previous) {
		*seen = w->now;
		if (!(e = reserve(c, t, LISTED, sizeof *e, FOR_EVENTS)))
			return 0;
	} else {
		u64 now = w->now; // Linux 6.1 takes a value only from the stack.
		bpf_map_update_elem(&sightings, &key, &now, 0);
		page_in(name, 256);
		page_in(bias, 1);
		struct library *library = reserve(c, t, LIBRARY, sizeof *library, FOR_EVENTS);
		if (!library)
			return 0;
		bpf_probe_read_user(library->head, sizeof library->head, bias);
		bpf_probe_read_user_str(library->path, sizeof library->path, name);
		e = &library->listed;
	}
	e->header.arg = w->count++;
	e->link_map = key.link_map;
	e->bias = bias;
	e->dynamic = fields[L_LD];
	submit(e, sizeof *e, false);
	return 1;
}

// Each step does its work in a global function, so that the verifier sees no loop state.
GLOBAL int step_state(struct walk *w)
{
	if (!w)
		return 1;
	w->state = field(w, w->r_debug, R_STATE);
	w->r_debug = next_namespace(w);
	return w->state || !w->r_debug;
}

GLOBAL int step_list(struct thread *t, struct walk *w)
{
	if (!w)
		return 1;
	if (w->link_map) {
		w->failed = !send_entry(t, w);
		return w->failed;
	}
	if (!w->r_debug)
		return 1;
	w->link_map = field(w, w->r_debug, R_MAP);
	w->r_debug = next_namespace(w);
	return 0;
}

struct walker {
	struct thread *thread;
	struct walk *walk;
};

static long each_state(u32 i, struct walker *w) { return step_state(w->walk) ? 1 : 0; }
static long each_entry(u32 i, struct walker *w) { return step_list(w->thread, w->walk) ? 1 : 0; }

// walk_loader sends the lists if they are consistent, and returns whether there was room.
GLOBAL int walk_loader(struct thread *t, struct hit *hit, u32 word)
{
	if (!t || !hit)
		return 0;
	struct walk w = {.r_debug = hit->values[0], .word = word, .now = bpf_ktime_get_ns()};
	struct walker walker = {t, &w};
	bpf_loop(MAX_NAMESPACES, each_state, &walker, 0);
	hit->loader_state = w.state;
	if (w.state)
		return 1;

	struct sighting latest = {t->pid, 0};
	u64 *previous = bpf_map_lookup_elem(&sightings, &latest);
	w.previous = previous ? *previous : 0;
	w.r_debug = hit->values[0];
	bpf_loop(MAX_LIBRARIES, each_entry, &walker, 0);
	hit->libraries = w.count;
	bpf_map_update_elem(&sightings, &latest, &w.now, 0);
	return !w.failed;
}
