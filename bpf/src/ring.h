// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The ring that carries every record, and who may use how much of it.
#pragma once
#include "records.h"

struct {
	MAP_NUMBER(type, MAP_RINGBUF);
	MAP_NUMBER(max_entries, 1 << 24);
} ring SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_NUMBER(map_flags, F_MMAPABLE);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct control);
} controls SEC(".maps");

// Sixteenths of the ring. As it fills, a main thread is first held until ortrace
// has caught up. Then stack bytes are left out, then states and hits, and only
// last the starts and ends of threads.
enum { HOLD_AT = 6, FOR_STACKS = 9, FOR_EVENTS = 14, FOR_LIFECYCLE = 16 };

// control returns NULL once ortrace has let go.
INLINE struct control *control(void)
{
	u32 zero = 0;
	struct control *c = bpf_map_lookup_elem(&controls, &zero);
	return c && c->enabled ? c : NULL;
}

INLINE bool filled(struct control *c, u64 sixteenths)
{
	return bpf_ringbuf_query(&ring, RB_AVAIL_DATA) > c->ring_size / 16 * sixteenths;
}

INLINE void count_loss(struct control *c)
{
	__sync_fetch_and_add(&c->lost, 1);
}

INLINE void *reserve(struct control *c, struct thread *t, enum kind kind, u64 size, u64 share)
{
	if (filled(c, share))
		return NULL;
	struct header *h = bpf_ringbuf_reserve(&ring, size, 0);
	if (h)
		*h = (struct header){.pid = t->pid, .tid = t->tid, .kind = kind};
	return h;
}

// event reserves a record that counts as lost if there is no room for it.
INLINE void *event(struct control *c, struct thread *t, enum kind kind, u64 size, u64 share, u64 time)
{
	struct header *h = reserve(c, t, kind, size, share);
	if (h)
		h->time = time;
	else
		count_loss(c);
	return h;
}

// A wake-up costs more than an event, so the reader is left to its timer unless
// the event is urgent or the ring has just grown past a multiple of this.
#define WAKE_STEP (1 << 21)

INLINE void submit(void *record, u64 size, bool urgent)
{
	bool stepped = bpf_ringbuf_query(&ring, RB_AVAIL_DATA) % WAKE_STEP < size + 8;
	bpf_ringbuf_submit(record, urgent || stepped ? RB_FORCE_WAKEUP : RB_NO_WAKEUP);
}

// announce submits an event that is not a state, and wakes a reader that dozes.
INLINE void announce(struct control *c, void *record, u64 size, bool urgent)
{
	if (!c->stirred) // A store each time would pass the cache line between processors.
		c->stirred = 1;
	submit(record, size, urgent || c->dozing);
}
