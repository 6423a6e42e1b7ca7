// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The programs share maps, so they are compiled as one unit.
#include "lifecycle.h"
#include "probe.h"
#include "sched.h"

char licence[] SEC("license") = "Dual BSD/GPL";

// bpf2go can only declare in Go the types that some symbol refers to.
const struct {
	enum kind kind;
	enum flag flag;
	enum source source;
	enum want want;
	struct word word;
	struct totals totals;
	struct name name;
	struct sent sent;
	struct regs regs;
	struct text text;
	struct library library;
	struct hit hit;
	struct death death;
} *exported __attribute__((unused));
