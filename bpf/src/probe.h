// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The one program behind every uprobe.
#pragma once
#include "hold.h"
#include "loader.h"
#include "sched.h"
#include "stack.h"

#define MAX_AT_ADDRESS 16

struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 2048);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct recipe);
} recipes SEC(".maps");

GLOBAL u64 evaluate(struct thread *t, struct fetch *f, u32 word)
{
	if (!t || !f)
		return 0;
	u64 base = f->base, index = f->index;
	OPAQUE(base);
	OPAQUE(index);
	if (base >= SOURCES || index >= SOURCES)
		return 0;
	u64 v = t->source[base] + t->source[index] * f->scale;
	for (int i = 0; i < MAX_LOADS && i < f->loads; i++) {
		u64 addr = word == 4 ? (u32)(v + f->load[i]) : v + f->load[i];
		v = 0;
		// Many fetches are guesses, and a fault costs more than all the rest of a hit.
		if (addr < PAGE || addr >> 56)
			return 0;
		if (word == 4 ? bpf_copy_from_user(&v, 4, addr) : bpf_copy_from_user(&v, 8, addr))
			return 0;
	}
	v += f->add;
	return word == 4 ? (u32)v : v;
}

GLOBAL int send_text(struct thread *t, u64 addr)
{
	struct control *c = control();
	if (!t || !c || !addr)
		return 0;
	page_in(addr, 256);
	struct text *e = reserve(c, t, TEXT, sizeof *e, FOR_EVENTS);
	if (!e)
		return CUT;
	bpf_probe_read_user_str(e->text, 257, addr);
	submit(e, sizeof *e, false);
	return TEXTED;
}

// fire carries out one recipe and returns the next at this address, or 0.
GLOBAL u32 fire(struct thread *t, u32 id, u32 point, u32 position)
{
	struct control *c = control();
	struct recipe *r = bpf_map_lookup_elem(&recipes, &id);
	if (!t || !c || !r)
		return 0;
	u64 guard = r->guard;
	OPAQUE(guard);
	if (guard >= SOURCES || (r->guard && !t->source[guard]))
		return r->next;
	if (r->wants & UNHELD && is_held(c, bpf_get_current_task_btf()))
		return r->next;

	struct user_regs *regs = (void *)t->source;
	u32 word = runs_compat(regs) ? 4 : 8, flags = word == 4 ? COMPAT : 0;
	struct hit hit = {.ip = regs->ip, .tp = t->source[TP], .position = position};
#pragma unroll
	for (int i = 0; i < MAX_VALUES; i++)
		if (i < r->values)
			hit.values[i] = evaluate(t, &r->fetch[i], word);
	if (r->wants & STRING)
		flags |= send_text(t, evaluate(t, &r->text, word));
	if (r->save) {
		u64 saving = evaluate(t, &r->saving, word), slot = r->save;
		OPAQUE(slot);
		if (slot < SOURCES)
			t->source[slot] = saving;
	}
	if (r->teardown > 0 || t->source[TEARDOWN])
		t->source[TEARDOWN] += r->teardown;

	bool loader = r->wants & LOADER;
	if (loader && !walk_loader(t, &hit, word)) {
		forget_libraries(t->pid);
		count_loss(c);
		return r->next;
	}
	if (r->wants & STACK && !hit.loader_state)
		flags |= send_stack(t, HIT_STACK);
	bool urgent = r->wants & HOLD && !hit.loader_state;
	if (urgent || (t->tid == t->pid && filled(c, HOLD_AT)))
		hit.signal = hold();
	if (urgent && !hit.signal && c->holding)
		flags |= WAITING;

	settle(t);
	u64 now = bpf_ktime_get_ns();
	struct hit *e = event(c, t, HIT, sizeof *e, FOR_EVENTS, now);
	if (!e) {
		if (loader)
			forget_libraries(t->pid);
		return r->next;
	}
	hit.header = e->header;
	hit.header.arg = point;
	hit.header.flags = flags;
	*e = hit;
	announce(c, e, sizeof *e, urgent && !hit.signal);
	if (flags & WAITING)
		await_answer(t->tid, now);
	return r->next;
}

SEC("uprobe.s")
int on_probe(u64 *ctx)
{
	struct control *c = control();
	struct task_struct *task = bpf_get_current_task_btf();
	if (!c)
		return 0;
	// Every uprobe is scoped to a traced process, whose leader is already marked.
	struct thread *t = find_thread(task, task->pid == task->tgid ? 0 : STORAGE_CREATE);
	if (!t) {
		if (task->pid != task->tgid)
			count_loss(c);
		return 0;
	}
	if (!t->tid)
		introduce(c, t, task);
#pragma unroll
	for (int i = 0; i < REGISTERS; i++)
		t->source[i] = ((volatile u64 *)ctx)[i];
	t->source[TP] = thread_pointer(task, runs_compat((struct user_regs *)t->source));

	u64 cookie = bpf_get_attach_cookie(ctx);
	u32 id = cookie;
	for (u32 position = 0; id && position < MAX_AT_ADDRESS; position++)
		id = fire(t, id, cookie >> 32, position);
	return 0;
}
