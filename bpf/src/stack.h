// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Copies of the current thread's registers and stack.
#pragma once
#include "sched.h"

#define HIT_STACK (32 << 10)
#define DEATH_STACK (64 << 10)

struct copy {
	struct thread *thread;
	u64 next, end;
	u32 flags;
};

// The size of a record has to be a constant, so this is inlined for each of a few.
INLINE long send_chunk(struct control *c, struct copy *copy, u64 length, u64 room)
{
	u64 size = __builtin_offsetof(struct chunk, bytes) + room;
	struct chunk *e = reserve(c, copy->thread, CHUNK, size, FOR_STACKS);
	if (!e) {
		copy->flags |= CUT;
		return 1;
	}
	e->header.arg = length;
	e->addr = copy->next;
	OPAQUE(length);
	if (length > room || bpf_probe_read_user(e->bytes, length, copy->next)) {
		bpf_ringbuf_discard(e, RB_NO_WAKEUP);
		return 1;
	}
	submit(e, size, false);
	copy->next += length;
	return copy->next >= copy->end;
}

// A chunk lies within one page, so a missing page costs nothing of those before it.
static long copy_chunk(u32 i, struct copy *copy)
{
	struct control *c = control();
	if (!c)
		return 1;
	u64 length = PAGE - copy->next % PAGE;
	if (length > copy->end - copy->next)
		length = copy->end - copy->next;
	if (length <= PAGE / 8)
		return send_chunk(c, copy, length, PAGE / 8);
	if (length <= PAGE / 4)
		return send_chunk(c, copy, length, PAGE / 4);
	if (length <= PAGE / 2)
		return send_chunk(c, copy, length, PAGE / 2);
	return send_chunk(c, copy, length, PAGE);
}

// send_stack sends the registers in t->source and the used part of the stack,
// up to limit bytes. It returns the flags of the event that follows.
GLOBAL int send_stack(struct thread *t, u64 limit)
{
	struct control *c = control();
	if (!t || !c)
		return 0;
	send_waker(t);
	struct regs *e = reserve(c, t, REGS, sizeof *e, FOR_EVENTS);
	if (!e)
		return CUT;
	__builtin_memcpy(e->words, t->source, sizeof e->words);
	submit(e, sizeof *e, false);

	// A thread that was not seen starting has its thread pointer just above its stack, unless it is the first.
	struct task_struct *task = bpf_get_current_task_btf();
	u64 sp = ((struct user_regs *)t->source)->sp, first = task->mm->start_stack;
	u64 top = t->stack_top ?: t->source[TP];
	if (first > sp && (top <= sp || first < top))
		top = first;
	// A few words more cover the return address of the outermost frame.
	u64 used = top >= sp && top - sp < limit ? top - sp + 32 : limit;
	struct copy copy = {t, sp % PAGE < RED_ZONE ? sp & -PAGE : sp - RED_ZONE, sp + used, STACKED};
	bpf_loop(used / PAGE + 2, copy_chunk, &copy, 0);
	return copy.flags;
}
