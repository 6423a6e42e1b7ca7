// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Which tasks are traced, and what is known of each.
#pragma once
#include "ring.h"
#include "table.h"

// The states are those of package trace. UNKNOWN is a thread met by an attach.
enum { ON_CPU, RUNNABLE, BLOCKED, STOPPED, UNKNOWN };

// identify runs once, in ortrace itself.
SEC("raw_tp")
int identify(void *ctx)
{
	u32 zero = 0;
	struct control *c = bpf_map_lookup_elem(&controls, &zero);
	struct task_struct *self = bpf_get_current_task_btf();
	if (c) {
		c->tracer = self->tgid;
		c->level = self->thread_pid->level;
	}
	return 0;
}

// upid_of returns the address of a task's id and namespace at the depth of ortrace's pid namespace.
INLINE struct upid *upid_of(struct control *c, struct task_struct *task)
{
	u64 size = __builtin_preserve_type_info(*(struct upid *)0, 1);
	u64 numbers = (u64)&task->thread_pid->numbers[0];
	OPAQUE(numbers); // Keeps the relocated offset apart from the sum below.
	return (void *)(numbers + c->level * size);
}

// A traced task is in ortrace's pid namespace or below it, so it has an id at that level.
INLINE u32 visible_id(struct control *c, struct task_struct *task)
{
	if (!c->level)
		return task->pid;
	u32 id = 0;
	bpf_probe_read_kernel(&id, sizeof id, upid_of(c, task));
	return id;
}

INLINE void introduce(struct control *c, struct thread *t, struct task_struct *task)
{
	t->state = UNKNOWN;
	t->pid = visible_id(c, task->group_leader);
	t->tid = visible_id(c, task);
}

// traced returns NULL for every task that ortrace does not follow. Threads that
// are older than an attach are recognized by their leader.
INLINE struct thread *traced(struct task_struct *task, bool exiting)
{
	struct thread *t = find_thread(task, 0);
	if (!t) {
		if (task->pid == task->tgid || !bpf_task_storage_get(&threads, task->group_leader, NULL, 0))
			return NULL;
		if (!exiting && task->flags & PF_EXITING)
			return NULL;
		t = bpf_task_storage_get(&threads, task, NULL, STORAGE_CREATE);
	}
	struct control *c = control();
	if (!t || !c || t->exited)
		return NULL;
	if (!t->tid)
		introduce(c, t, task);
	return t;
}

INLINE bool is_compat(struct task_struct *task)
{
	return runs_compat(bpf_task_pt_regs(task));
}

INLINE u64 thread_pointer(struct task_struct *task, bool compat)
{
	return pointer_of(&task->thread, compat);
}

INLINE bool is_held(struct control *c, struct task_struct *task)
{
	return c->holding && task->ptrace && task->parent->tgid == c->tracer;
}

// CAUGHT is the bit of signal n if the task has a handler for it, and otherwise 0.
#define CAUGHT(task, n) ((u64)(task)->sighand->action[(n) - 1].sa.sa_handler > SIG_IGN ? SIGBIT(n) : 0)
