// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The signals that ask a process to stop.
#pragma once
#include "sched.h"

#define REQUESTS (SIGBIT(SIGINT) | SIGBIT(SIGQUIT) | SIGBIT(SIGTERM))

INLINE u64 namespace_of(struct control *c, struct task_struct *task)
{
	u64 namespace = 0;
	if (task->thread_pid->level >= c->level)
		bpf_probe_read_kernel(&namespace, sizeof namespace, &upid_of(c, task)->ns);
	return namespace;
}

// A terminal or a timer raises its signal in whatever task happens to run.
INLINE bool sent_by_current(void *siginfo)
{
	struct fault_info info;
	if (!siginfo) // SEND_SIG_NOINFO, which stands for SI_USER
		return true;
	if (bpf_probe_read_kernel(&info, sizeof info, siginfo))
		return false;
	return info.code == SI_USER || info.code == SI_QUEUE || info.code == SI_TKILL;
}

// A signal that is taken by sigwait or from a signalfd is never delivered, so only its sending shows.
SEC("tp_btf/signal_generate")
int on_send(u64 *args)
{
	struct task_struct *task = (void *)args[2];
	u32 signal = args[0];
	if (!(SIGBIT(signal) & REQUESTS) || (u32)args[4] != TRACE_SIGNAL_DELIVERED)
		return 0;
	struct thread *t = scheduled(task);
	struct control *c = control();
	if (!t || !c)
		return 0;
	u64 caught = CAUGHT(task, SIGINT) | CAUGHT(task, SIGQUIT) | CAUGHT(task, SIGTERM);
	// While a thread is in sigwait, its mask is kept in real_blocked.
	if (!((caught | task->blocked.sig[0] | task->real_blocked.sig[0]) & SIGBIT(signal)))
		return 0;
	struct task_struct *sender = bpf_get_current_task_btf()->group_leader;
	bool known = sent_by_current((void *)args[1]) && namespace_of(c, sender) == namespace_of(c, task);
	struct sent *e = event(c, t, SENT, sizeof *e, FOR_LIFECYCLE, bpf_ktime_get_ns());
	if (e) {
		e->header.arg = signal;
		e->sender = known ? visible_id(c, sender) : 0;
		bpf_probe_read_kernel_str(e->name, sizeof e->name, sender->comm);
		announce(c, e, sizeof *e, true);
	}
	return 0;
}

GLOBAL int send_handled(struct thread *t, u32 signal, u64 handler)
{
	struct control *c = control();
	if (!t || !c)
		return 0;
	settle(t);
	struct word *e = event(c, t, HANDLED, sizeof *e, FOR_LIFECYCLE, bpf_ktime_get_ns());
	if (e) {
		e->header.arg = signal;
		e->value = handler;
		announce(c, e, sizeof *e, true);
	}
	return 0;
}
