// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The layouts that the programs share with Go.
#pragma once
#include "kernel.h"

#define MAX_VALUES 6
#define MAX_LOADS 4
#define MAX_SLOTS 6
#define ANSWERS 256
#define PAGE 4096

// Records have fixed sizes, so that each is written straight into the ring.
// What varies is sent as attachments ahead of the HIT or DEATH that they belong to.
enum kind {
	STATE,   // struct word: arg is the state, value the futex
	TOTALS,  // struct totals: arg is the state
	CLONE,   // struct word: arg is the child, value its thread pointer
	EXEC,    // struct header: arg is the caller's former id
	NAME,    // struct name
	EXIT,    // struct header: arg is the wait status of the process, if LAST
	HIT,     // struct hit: arg is the upper half of the cookie
	DEATH,   // struct death: arg is the signal that the thread took, or 0
	SENT,    // struct sent: arg is the signal
	HANDLED, // struct word: arg is the signal, value its handler
	WAKER,   // struct word: arg is the thread that last woke this one, value the time
	REGS,    // struct regs, which starts a stack
	CHUNK,   // struct chunk, cut short: arg is the number of bytes
	TEXT,    // struct text
	LISTED,  // struct listed: arg counts from 0
	LIBRARY, // struct library: a LISTED that is new
};

enum flag {
	HELD = 1 << 0,    // the thread, or the child of a CLONE, stops for ortrace before it goes on
	THREAD = 1 << 1,  // CLONE made a thread
	SHARED = 1 << 2,  // CLONE made a process that uses its parent's memory
	KILLED = 1 << 3,  // EXIT was not the thread's own call to exit(2)
	OUSTED = 1 << 4,  // EXIT was caused by another thread's exec
	LAST = 1 << 5,    // EXIT left the process without a live thread
	COMPAT = 1 << 6,  // the thread runs 32-bit code
	STACKED = 1 << 7, // a REGS came first
	CUT = 1 << 8,     // the ring had no room for some attachment
	TEXTED = 1 << 9,  // a TEXT came first
	WAITING = 1 << 10, // the thread waits in the probe until its HIT is answered
};

struct header {
	u64 time;
	u32 pid, tid;
	u16 kind, flags;
	u32 arg;
};

struct word { struct header header; u64 value; };
struct totals { struct header header; u64 spent[4]; };
struct name { struct header header; u8 name[16]; };
struct sent { struct header header; u64 sender; u8 name[16]; };
struct regs { struct header header; u64 words[REGISTERS]; };
struct chunk { struct header header; u64 addr; u8 bytes[PAGE]; };
struct text { struct header header; u8 text[264]; };
struct listed { struct header header; u64 link_map, bias, dynamic; };
struct library { struct listed listed; u8 head[1024]; u8 path[4096]; };

struct hit {
	struct header header;
	u64 ip, tp;
	u64 values[MAX_VALUES];
	u8 position; // among the probes at this address
	u8 signal;   // by which the thread is held
	u16 loader_state;
	u32 libraries;
};

struct death {
	struct header header;
	u64 tp, fault;
	int code;
	u32 status; // of the process
};

// A fetch reads from an array that starts with the words of pt_regs.
enum source { ZERO = REGISTERS, TP, SLOTS, TEARDOWN = SLOTS, SOURCES = SLOTS + MAX_SLOTS };

struct fetch {
	u8 base, index, scale, loads;
	s64 load[MAX_LOADS], add;
};

// HOLD is for a hit that ortrace must see before the thread goes on. UNHELD silences it in a thread that is ptraced.
enum want { STACK = 1 << 0, STRING = 1 << 1, LOADER = 1 << 2, HOLD = 1 << 3, UNHELD = 1 << 4 };

// A recipe is what one probe does. The lower half of a cookie selects the first at an address.
struct recipe {
	u32 next;
	u8 wants, values;
	u8 guard, save; // sources, or 0
	int teardown;   // added to that source
	struct fetch fetch[MAX_VALUES], text, saving;
};

struct control {
	u32 enabled;
	u32 holding;   // ortrace ptraces leaders and some other threads, and lets them go on only when it has caught up
	u32 tracer;    // ortrace's id in the first pid namespace
	u32 level;     // the depth of ortrace's pid namespace
	u64 ring_size;
	u64 lost;
	u32 stirred;   // there was an event other than a state since the reader last looked
	u32 dozing;    // the reader found none such, and wants to be woken for the next
	u64 patience;  // how long a thread waits for an answer
	u64 answers[ANSWERS]; // by thread id: the time of the latest hit that has been served
};

// A task is traced if it has one of these, or its leader has.
struct thread {
	u32 pid, tid; // in ortrace's namespace, and 0 until first needed
	u64 stack_top;
	u64 fault;
	int fault_code;
	u8 dying, exited;

	u8 state, merging;
	u32 grace;
	u64 since, futex, budget, reported;
	u64 spent[4];

	u32 waker; // until it has been sent
	u64 woken;

	u64 source[SOURCES];
};
