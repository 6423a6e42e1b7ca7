// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the programs know of arm64.
#pragma once

#define REGISTERS 36
#define RED_ZONE 0

enum { SYS_EXIT = 93, SYS_FUTEX = 98 };
#define SVC 0xd4000001

// This is the start of pt_regs. Its last two words are not ABI, but have never moved.
struct user_regs {
	u64 x[31], sp, ip, pstate;
	u64 first_argument;
	int syscall, _syscall;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct { struct { unsigned long tp_value; } uw; };
#pragma clang attribute pop

INLINE bool runs_compat(struct user_regs *regs) { return false; }

INLINE s64 syscall_of(struct user_regs *regs) { return regs->syscall; }

INLINE bool in_exit(struct user_regs *regs) { return regs->syscall == SYS_EXIT; }

INLINE u64 futex_of(struct user_regs *regs) { return regs->syscall == SYS_FUTEX ? regs->first_argument : 0; }

INLINE bool is_svc(u64 addr)
{
	u32 word = 0;
	bpf_probe_read_user(&word, sizeof word, addr);
	return word == SVC;
}

// The kernel's signal code has forgotten the system call that was interrupted. The thread
// is just past its svc with the result in the place of the first argument, or back at it.
INLINE void recover_syscall(struct user_regs *copy)
{
	if (copy->syscall >= 0)
		return;
	if (is_svc(copy->ip - 4))
		copy->x[0] = copy->first_argument;
	else if (!is_svc(copy->ip))
		return;
	copy->syscall = copy->x[8];
}

// A program sets this register itself, and the kernel saves it whenever the thread leaves the processor.
INLINE u64 pointer_of(struct thread_struct *thread, bool compat) { return thread->uw.tp_value; }
