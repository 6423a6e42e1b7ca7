// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The starts and ends of threads and processes.
#pragma once
#include "loader.h"
#include "sched.h"
#include "signal.h"
#include "stack.h"

// This tracepoint fires before the child can run, and unlike sched_process_fork it has the flags.
SEC("tp_btf/task_newtask")
int on_clone(u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf(), *child = (void *)args[0];
	struct thread *t = traced(task, false);
	struct control *c = control();
	u64 how = args[1];
	// LeakSanitizer's inspector asks not to be traced. So do the kernel's own workers.
	if (!t || !c || (how & CLONE_UNTRACED && !(how & CLONE_THREAD)))
		return 0;
	struct thread *born = add_thread(child);
	if (!born) {
		count_loss(c);
		return 0;
	}
	introduce(c, born, child);
	born->state = RUNNABLE;
	born->since = bpf_ktime_get_ns();

	u32 flags = THREAD;
	if (how & CLONE_THREAD) {
		born->stack_top = bpf_task_pt_regs(child)->sp;
	} else {
		flags = (how & CLONE_VM ? SHARED : 0) | (is_held(c, child) ? HELD : 0);
		born->stack_top = t->stack_top;
		__builtin_memcpy(&born->source[SLOTS], &t->source[SLOTS], MAX_SLOTS * sizeof(u64));
		forget_libraries(born->pid);
	}
	settle(t);
	struct word *e = event(c, t, CLONE, sizeof *e, FOR_LIFECYCLE, born->since);
	if (e) {
		e->header.flags = flags;
		e->header.arg = born->tid;
		e->value = thread_pointer(child, is_compat(task));
		announce(c, e, sizeof *e, !(flags & (THREAD | HELD)));
	}
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *t = traced(task, false);
	struct control *c = control();
	if (!t || !c)
		return 0;
	settle(t);
	u32 caller = t->tid;
	t->tid = t->pid;
	t->stack_top = t->fault = t->fault_code = 0;
	__builtin_memset(&t->source[SLOTS], 0, MAX_SLOTS * sizeof(u64));
	forget_libraries(t->pid);
	struct header *e = event(c, t, EXEC, sizeof *e, FOR_LIFECYCLE, bpf_ktime_get_ns());
	if (e) {
		bool held = is_held(c, task);
		e->flags = held ? HELD : 0;
		e->arg = caller;
		announce(c, e, sizeof *e, !held);
	}
	return 0;
}

SEC("tp_btf/task_rename")
int on_rename(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *t = traced(task, false);
	struct control *c = control();
	if (!t || !c)
		return 0;
	// Only the thread itself, or the scheduler, may touch its totals.
	if (task->pid == bpf_get_current_task_btf()->pid)
		settle(t);
	struct name *e = event(c, t, NAME, sizeof *e, FOR_EVENTS, bpf_ktime_get_ns());
	if (e) {
		bpf_probe_read_kernel_str(e->name, sizeof e->name, (void *)args[1]);
		announce(c, e, sizeof *e, false);
	}
	return 0;
}

// send_death reports the current thread as its process ends.
GLOBAL int send_death(struct thread *t, u32 signal)
{
	struct control *c = control();
	struct task_struct *task = bpf_get_current_task_btf();
	if (!t || !c || t->dying)
		return 0;
	t->dying = 1;
	settle(t);
	u64 now = bpf_ktime_get_ns();
	bool compat = is_compat(task);
	bpf_probe_read_kernel(t->source, sizeof(struct user_regs), bpf_task_pt_regs(task));
	recover_syscall((struct user_regs *)t->source);
	t->source[TP] = thread_pointer(task, compat);
	u32 flags = send_stack(t, DEATH_STACK);
	struct death *e = event(c, t, DEATH, sizeof *e, FOR_LIFECYCLE, now);
	if (e) {
		e->header.flags = flags | (compat ? COMPAT : 0);
		e->header.arg = signal;
		e->tp = t->source[TP];
		e->fault = t->fault;
		e->code = t->fault_code;
		e->status = task->signal->flags & SIGNAL_GROUP_EXIT ? task->signal->group_exit_code : signal;
		announce(c, e, sizeof *e, signal != SIGKILL);
	}
	return 0;
}

#define FAULTS (SIGBIT(SIGILL) | SIGBIT(SIGTRAP) | SIGBIT(SIGBUS) | SIGBIT(SIGFPE) | SIGBIT(SIGSEGV))
#define HARMLESS (SIGBIT(SIGCHLD) | SIGBIT(SIGCONT) | SIGBIT(SIGURG) | SIGBIT(SIGWINCH) | \
		  SIGBIT(SIGSTOP) | SIGBIT(SIGTSTP) | SIGBIT(SIGTTIN) | SIGBIT(SIGTTOU))

// Each thread of a dying process passes here with its memory still in place: the
// one that took the signal with that signal, and the others with SIGKILL.
SEC("tp_btf/signal_deliver")
int on_signal(u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *t = traced(task, false);
	if (!t)
		return 0;
	u32 signal = args[0];
	struct k_sigaction *action = (void *)args[2];
	struct fault_info info;
	if (SIGBIT(signal) & FAULTS && !bpf_probe_read_kernel(&info, sizeof info, (void *)args[1]) && info.code > 0) {
		t->fault = info.addr;
		t->fault_code = info.code;
	}
	u64 handler = 0; // Read as a field, it would be a pointer to the verifier.
	bpf_probe_read_kernel(&handler, sizeof handler, &action->sa.sa_handler);
	if (SIGBIT(signal) & REQUESTS && handler > SIG_IGN)
		send_handled(t, signal, handler);
	if (handler != SIG_DFL || SIGBIT(signal) & HARMLESS)
		return 0;
	// The first process of a pid namespace ignores what it does not handle.
	if (signal != SIGKILL && task->signal->flags & SIGNAL_UNKILLABLE)
		return 0;
	// An exec ends the other threads in the same way, but the process lives on.
	if (signal != SIGKILL || task->signal->flags & SIGNAL_GROUP_EXIT)
		send_death(t, signal);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread *t = traced(task, true);
	struct control *c = control();
	if (!t || !c)
		return 0;
	bool together = task->signal->flags & SIGNAL_GROUP_EXIT;
	u32 flags = task->signal->live.counter ? 0 : LAST;
	if (!in_exit(bpf_task_pt_regs(task))) {
		flags |= KILLED;
		// The caller of exit_group took no signal. Linux 6.1 has dropped its memory by now.
		if (together || t->dying)
			send_death(t, 0);
		else if (task->signal->group_exec_task)
			flags |= OUSTED;
	}
	t->exited = 1;
	settle(t);
	struct header *e = event(c, t, EXIT, sizeof *e, FOR_LIFECYCLE, bpf_ktime_get_ns());
	if (e) {
		e->flags = flags;
		e->arg = together ? task->signal->group_exit_code : task->exit_code;
		announce(c, e, sizeof *e, flags & LAST || t->tid == t->pid);
	}
	leave_seat(task);
	return 0;
}
