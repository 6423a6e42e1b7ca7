// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the programs know of x86-64, and of the i386 programs that it runs.
#pragma once

#define REGISTERS 21
// A function that calls no other may keep its data this far below the stack pointer.
#define RED_ZONE 128

enum { USER32_CS = 0x23 };
enum { SYS_EXIT = 60, SYS_FUTEX = 202, SYS32_EXIT = 1, SYS32_FUTEX = 240, SYS32_FUTEX_TIME64 = 422 };

// This layout is ABI and needs no relocation.
struct user_regs {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, syscall, ip;
	u16 cs, _cs[3];
	u64 flags, sp, ss;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct desc_struct { u16 limit0; };
struct thread_struct { struct desc_struct tls_array[3]; unsigned long fsbase; };
#pragma clang attribute pop

INLINE bool runs_compat(struct user_regs *regs) { return regs->cs == USER32_CS; }

INLINE s64 syscall_of(struct user_regs *regs) { return regs->syscall; }

INLINE bool in_exit(struct user_regs *regs) { return regs->syscall == (runs_compat(regs) ? SYS32_EXIT : SYS_EXIT); }

INLINE u64 futex_of(struct user_regs *regs)
{
	u64 call = regs->syscall, first = regs->di, first32 = regs->bx;
	if (!runs_compat(regs))
		return call == SYS_FUTEX ? first : 0;
	return call == SYS32_FUTEX || call == SYS32_FUTEX_TIME64 ? (u32)first32 : 0;
}

// In the kernel's signal code the registers still show the system call that was interrupted.
INLINE void recover_syscall(struct user_regs *copy) {}

// On i386 every libc puts the thread pointer in the first of the task's TLS descriptors.
INLINE u64 pointer_of(struct thread_struct *thread, bool compat)
{
	if (!compat)
		return thread->fsbase;
	u64 descriptor = 0;
	bpf_probe_read_kernel(&descriptor, sizeof descriptor, &thread->tls_array[0]);
	return (descriptor >> 16 & 0xffffff) | (descriptor >> 32 & 0xff000000);
}
