// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Scheduler states.
//
// A thread may report BURST / COST changes at once and one per COST after that.
// Beyond this budget its spans are added up and sent as TOTALS. Long spans,
// stops, the first few changes after any other event, and everything in
// teardown are always sent as they are.
#pragma once
#include "thread.h"

#define MS 1000000ULL
#define COST (4 * MS)
#define BURST (1000 * MS)
#define LONG_SPAN (10 * MS)
#define TOTALS_EVERY (50 * MS)
#define GRACE 4

INLINE void send_state(struct control *c, struct thread *t)
{
	struct word *e = event(c, t, STATE, sizeof *e, FOR_EVENTS, t->since);
	if (e) {
		e->header.arg = t->state;
		e->value = t->futex;
		submit(e, sizeof *e, false);
	}
}

// send_waker comes wherever the thread may be captured: with a stack, and at a stop.
GLOBAL int send_waker(struct thread *t)
{
	struct control *c = control();
	if (!t || !c || !t->waker)
		return 0;
	struct word *e = reserve(c, t, WAKER, sizeof *e, FOR_EVENTS);
	if (e) {
		e->header.arg = t->waker;
		e->value = t->woken;
		submit(e, sizeof *e, false);
		t->waker = 0;
	}
	return 0;
}

// send_totals reports the merged spans, up to the start of the present one.
GLOBAL int send_totals(struct thread *t)
{
	struct control *c = control();
	if (!t || !c || !t->merging)
		return 0;
	t->merging = 0;
	struct totals *e = event(c, t, TOTALS, sizeof *e, FOR_EVENTS, t->since);
	if (e) {
		e->header.arg = t->state;
		__builtin_memcpy(e->spent, t->spent, sizeof e->spent);
		submit(e, sizeof *e, false);
	}
	__builtin_memset(t->spent, 0, sizeof t->spent);
	t->reported = t->since;
	if (t->futex)
		send_state(c, t);
	return 0;
}

// settle comes before each of a thread's other events.
INLINE void settle(struct thread *t)
{
	t->grace = GRACE;
	if (t->merging)
		send_totals(t);
}

// report_state ends any merging, and sends a change as it is.
GLOBAL int report_state(struct thread *t, u32 state, u64 futex, u64 now)
{
	struct control *c = control();
	if (!t || !c)
		return 0;
	send_totals(t);
	if (state == STOPPED)
		send_waker(t);
	t->state = state;
	t->since = t->reported = now;
	t->futex = futex;
	if (t->budget + BURST < now)
		t->budget = now - BURST;
	if (t->grace)
		t->grace--;
	else if (t->budget <= now)
		t->budget += COST;
	send_state(c, t);
	return 0;
}

// A busy thread's changes are nearly all merged, and that makes no call.
INLINE void change_state(struct thread *t, u32 state, u64 futex, u64 now)
{
	// Once merging has begun it goes on for a while, or it would save nothing.
	bool over = t->merging ? now - t->reported < TOTALS_EVERY : t->budget > now;
	if (!over || now - t->since >= LONG_SPAN || t->grace || t->source[TEARDOWN] || state == STOPPED) {
		report_state(t, state, futex, now);
		return;
	}
	t->spent[t->state & 3] += now - t->since;
	t->merging = 1;
	t->state = state;
	t->since = now;
	t->futex = futex;
}

// The kernel wakes each thread of a dying process to end it. Its last state is the one before that.
INLINE struct thread *scheduled(struct task_struct *task)
{
	if (!task->pid) // The idle task is in most switches.
		return NULL;
	struct thread *t = traced(task, false);
	return t && !t->dying && !(task->signal->flags & SIGNAL_GROUP_EXIT) ? t : NULL;
}

INLINE u64 awaited_futex(struct task_struct *task)
{
	return futex_of(bpf_task_pt_regs(task));
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	struct thread *t = scheduled(prev);
	u64 now = 0;
	if (t) {
		now = bpf_ktime_get_ns();
		bool preempted = (u8)args[0];
		u32 state = args[3];
		if (preempted || !state)
			change_state(t, RUNNABLE, 0, now);
		else if (state & (TASK_STOPPED | TASK_TRACED))
			change_state(t, STOPPED, 0, now);
		else
			change_state(t, BLOCKED, awaited_futex(prev), now);
	}
	if ((t = scheduled(next)))
		change_state(t, ON_CPU, 0, now ?: bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(u64 *args)
{
	// A thread can be woken before it has left the processor.
	struct thread *t = scheduled((void *)args[0]);
	if (t && t->state >= BLOCKED)
		change_state(t, RUNNABLE, 0, bpf_ktime_get_ns());
	return 0;
}

// An interrupt wakes threads too, in the name of whatever task it came upon. That
// task is taken for the waker only if it is in a system call that could have done it.
INLINE bool could_wake(struct task_struct *waker, struct task_struct *sleeper)
{
	s64 call = syscall_of(bpf_task_pt_regs(waker));
	if (awaited_futex(sleeper))
		return awaited_futex(waker) || waker->flags & PF_EXITING;
	return call >= 0;
}

// Unlike sched_wakeup, this tracepoint always fires in the waker.
SEC("tp_btf/sched_waking")
int on_waking(u64 *args)
{
	struct task_struct *task = (void *)args[0], *waker = bpf_get_current_task_btf();
	struct thread *t = scheduled(task);
	struct control *c = control();
	if (!t || !c || waker->pid == task->pid || !could_wake(waker, task))
		return 0;
	// A thread wakes its joiner after it has given up its own record.
	if (waker->tgid == task->tgid || scheduled(waker)) {
		t->waker = visible_id(c, waker);
		t->woken = bpf_ktime_get_ns();
	}
	return 0;
}
