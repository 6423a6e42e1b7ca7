// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Copies of the current thread's registers and stack.
#pragma once
#include "thread.h"

#define HIT_STACK (32 << 10)
#define DEATH_STACK (64 << 10)

struct copy {
	struct thread *thread;
	u64 start;
	u32 flags;
};

static long copy_chunk(u32 i, struct copy *copy)
{
	struct control *c = control();
	struct chunk *e = c ? reserve(c, copy->thread, CHUNK, sizeof *e, FOR_STACKS) : NULL;
	if (!e) {
		copy->flags |= CUT;
		return 1;
	}
	// Chunks are aligned, so none lies partly in a page that is missing.
	e->addr = copy->start + (u64)i * CHUNK_SIZE;
	if (bpf_probe_read_user(e->bytes, sizeof e->bytes, e->addr)) {
		bpf_ringbuf_discard(e, RB_NO_WAKEUP);
		return 1;
	}
	submit(e, sizeof *e, false);
	return 0;
}

// send_stack sends the registers in t->source and the used part of the stack,
// up to limit bytes. It returns the flags of the event that follows.
GLOBAL int send_stack(struct thread *t, u64 limit)
{
	struct control *c = control();
	if (!t || !c)
		return 0;
	struct regs *e = reserve(c, t, REGS, sizeof *e, FOR_EVENTS);
	if (!e)
		return CUT;
	bpf_probe_read_kernel(e->words, sizeof e->words, t->source);
	submit(e, sizeof *e, false);

	// A thread that was not seen starting has its thread pointer just above its stack, unless it is the first.
	struct task_struct *task = bpf_get_current_task_btf();
	u64 sp = ((struct user_regs *)t->source)->sp, first = task->mm->start_stack;
	u64 top = t->stack_top ?: t->source[TP];
	if (first > sp && (top <= sp || first < top))
		top = first;
	// A few words more cover the return address of the outermost frame.
	u64 used = top >= sp && top - sp < limit ? top - sp + 32 : limit;
	struct copy copy = {t, sp & -CHUNK_SIZE, STACKED};
	bpf_loop((sp + used - copy.start + CHUNK_SIZE - 1) / CHUNK_SIZE, copy_chunk, &copy, 0);
	return copy.flags;
}
