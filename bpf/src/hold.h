// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The two ways to keep a thread at a probe until ortrace has seen the hit.
#pragma once
#include "thread.h"

#define INERT(task, n) (!((task)->blocked.sig[0] & SIGBIT(n)) && !CAUGHT(task, n))

// hold stops a ptraced thread before it goes on, and returns the signal used, or 0.
// A ptracer is shown even a signal that would be ignored, and only such a one is
// sent: should ortrace die first, the kernel drops it.
GLOBAL int hold(void)
{
	struct control *c = control();
	struct task_struct *task = bpf_get_current_task_btf();
	if (!c || !is_held(c, task))
		return 0;
	u32 signal = INERT(task, SIGURG) ? SIGURG : INERT(task, SIGWINCH) ? SIGWINCH : INERT(task, SIGCHLD) ? SIGCHLD : 0;
	return signal && !bpf_send_signal_thread(signal) ? signal : 0;
}

// answered looks once, and returns whether the wait is over.
GLOBAL int answered(u32 tid, u64 since)
{
	struct control *c = control();
	struct task_struct *task = bpf_get_current_task_btf();
	u64 slot = tid;
	OPAQUE(slot);
	if (!c || !c->holding || c->answers[slot % ANSWERS] >= since || bpf_ktime_get_ns() - since > c->patience)
		return 1;
	if (task->jobctl & JOBCTL_TRAP_STOP || task->signal->flags & SIGNAL_GROUP_EXIT)
		return 1;
	// A program cannot sleep at will. This read gives up the processor if another task needs it, on any kernel.
	u8 byte;
	bpf_copy_from_user_task(&byte, sizeof byte, bpf_task_pt_regs(task)->sp, task, 0);
	return 0;
}

struct wait {
	u64 tid, since;
};

static long look_for_answer(u32 i, struct wait *w) { return answered(w->tid, w->since) ? 1 : 0; }

// await_answer is for a thread that no signal can hold. It polls, for the short
// time until ortrace has seized the thread and asked it to stop.
GLOBAL int await_answer(u32 tid, u64 since)
{
	struct wait w = {tid, since};
	bpf_loop(1 << 23, look_for_answer, &w, 0);
	return 0;
}
