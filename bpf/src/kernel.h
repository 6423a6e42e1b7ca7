// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the programs use of the kernel. Declaring it here, rather than including
// vmlinux.h and libbpf, leaves clang as the only thing that the object depends on.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;
typedef _Bool bool;
enum { false, true };

#define NULL ((void *)0)
#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The verifier checks a global function once, not at each call. In return the
// function must test its pointers for NULL and return a number.
#define GLOBAL __attribute__((noinline))
// The compiler must treat the variable as new from here on, and so check and use the same register.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
#define MAP_NUMBER(name, value) int (*name)[value]
#define MAP_TYPE(name, type) typeof(type) *name

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_LRU_HASH = 9, MAP_RINGBUF = 27, MAP_TASK_STORAGE = 29 };
enum { F_NO_PREALLOC = 1, F_MMAPABLE = 1 << 10 };
enum { STORAGE_CREATE = 1 };
enum { RB_AVAIL_DATA = 0 };
enum { RB_NO_WAKEUP = 1, RB_FORCE_WAKEUP = 2 };

enum {
	SIGINT = 2, SIGQUIT = 3, SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGSEGV = 11, SIGTERM = 15,
	SIGCHLD = 17, SIGCONT = 18, SIGSTOP = 19, SIGTSTP = 20, SIGTTIN = 21, SIGTTOU = 22, SIGURG = 23, SIGWINCH = 28,
};
#define SIGBIT(sig) (1ULL << ((sig) - 1))
enum { SIG_DFL, SIG_IGN };
enum { SI_USER = 0, SI_QUEUE = -1, SI_TKILL = -6 };
enum { TRACE_SIGNAL_DELIVERED = 0 };
enum { SIGNAL_GROUP_EXIT = 0x4, SIGNAL_UNKILLABLE = 0x40 };
enum { TASK_STOPPED = 0x4, TASK_TRACED = 0x8 };
enum { JOBCTL_TRAP_STOP = 1 << 19 };
enum { PF_EXITING = 0x4 };
enum { CLONE_VM = 0x100, CLONE_THREAD = 0x10000, CLONE_UNTRACED = 0x800000 };

// This layout is ABI and needs no relocation.
struct fault_info {
	int signo, error, code;
	u64 addr;
};

struct task_struct;
struct user_regs;

static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*const bpf_map_update_elem)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const bpf_map_delete_elem)(void *map, const void *key) = (void *)3;
static u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static long (*const bpf_probe_read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const bpf_probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const bpf_probe_read_user_str)(void *to, u32 size, u64 from) = (void *)114;
static long (*const bpf_probe_read_kernel_str)(void *to, u32 size, const void *from) = (void *)115;
static long (*const bpf_send_signal_thread)(u32 sig) = (void *)117;
static void *(*const bpf_ringbuf_reserve)(void *ring, u64 size, u64 flags) = (void *)131;
static void (*const bpf_ringbuf_submit)(void *record, u64 flags) = (void *)132;
static void (*const bpf_ringbuf_discard)(void *record, u64 flags) = (void *)133;
static u64 (*const bpf_ringbuf_query)(void *ring, u64 what) = (void *)134;
static long (*const bpf_copy_from_user)(void *to, u32 size, u64 from) = (void *)148;
static void *(*const bpf_task_storage_get)(void *map, struct task_struct *task, void *value, u64 flags) = (void *)156;
static struct task_struct *(*const bpf_get_current_task_btf)(void) = (void *)158;
static u64 (*const bpf_get_attach_cookie)(void *ctx) = (void *)174;
static struct user_regs *(*const bpf_task_pt_regs)(struct task_struct *task) = (void *)175;
static long (*const bpf_loop)(u32 times, void *step, void *ctx, u64 flags) = (void *)181;
static long (*const bpf_copy_from_user_task)(void *to, u32 size, u64 from, struct task_struct *task, u64 flags) = (void *)191;

#ifdef __TARGET_ARCH_arm64
#include "arm64.h"
#else
#include "x86.h"
#endif

// The loader relocates each field of these to where the running kernel has it.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct { int counter; } atomic_t;
typedef struct { unsigned long sig[1]; } sigset_t;

struct upid { int nr; void *ns; };
struct pid { unsigned int level; struct upid numbers[1]; };
struct mm_struct { unsigned long start_stack; };
struct sigaction { void *sa_handler; };
struct k_sigaction { struct sigaction sa; };
struct sighand_struct { struct k_sigaction action[64]; };

struct signal_struct {
	atomic_t live;
	int group_exit_code;
	struct task_struct *group_exec_task;
	unsigned int flags;
};

struct task_struct {
	unsigned int flags, ptrace;
	unsigned long jobctl;
	int pid, tgid, exit_code;
	struct mm_struct *mm;
	struct task_struct *parent, *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
	sigset_t blocked, real_blocked;
	char comm[16];
	struct thread_struct thread;
};

#pragma clang attribute pop
