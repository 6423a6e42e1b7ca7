// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Where the struct thread of each traced task is kept.
//
// Task storage has room for any number, and user space can add a process to it. But
// allocating from it costs a new thread as much as a probe does. So a thread first
// tries for the one seat that its address selects, and gives that up as it exits.
#pragma once
#include "records.h"

#define SEAT_BITS 10

struct {
	MAP_NUMBER(type, MAP_TASK_STORAGE);
	MAP_NUMBER(map_flags, F_NO_PREALLOC);
	MAP_TYPE(key, int);
	MAP_TYPE(value, struct thread);
} threads SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 1 << SEAT_BITS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct thread);
} seats SEC(".maps");

// The ticket of each seat's task, or 0. Every task on the machine is looked up here, so it is kept small.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 1 << SEAT_BITS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64);
} tickets SEC(".maps");

// A task's address and its process last through an exec, which its id does not.
INLINE u64 ticket_of(struct task_struct *task)
{
	// The verifier turns a pointer into a number only as the difference from another.
	u64 address = (u64)task, origin = (u64)&tickets;
	OPAQUE(address);
	OPAQUE(origin);
	return (address - origin) * 0x9e3779b97f4a7c15 + task->tgid;
}

INLINE void *at_seat(void *map, u64 ticket)
{
	u32 seat = ticket >> (64 - SEAT_BITS);
	return bpf_map_lookup_elem(map, &seat);
}

INLINE struct thread *find_thread(struct task_struct *task, u64 flags)
{
	u64 ticket = ticket_of(task), *held = at_seat(&tickets, ticket);
	return held && *held == ticket ? at_seat(&seats, ticket) : bpf_task_storage_get(&threads, task, NULL, flags);
}

// add_thread is for a task that has not run yet. A new process gets task storage, where user space can find it.
INLINE struct thread *add_thread(struct task_struct *task)
{
	u64 ticket = ticket_of(task), *held = at_seat(&tickets, ticket);
	struct thread *t = at_seat(&seats, ticket);
	if (task->pid == task->tgid || !held || !t || (__sync_val_compare_and_swap(held, 0, ticket) ?: ticket) != ticket)
		return bpf_task_storage_get(&threads, task, NULL, STORAGE_CREATE);
	__builtin_memset(t, 0, sizeof *t);
	return t;
}

INLINE void leave_seat(struct task_struct *task)
{
	u64 ticket = ticket_of(task), *held = at_seat(&tickets, ticket);
	if (held && *held == ticket)
		*held = 0;
}
