package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A local goes with its function's frame, and leaves no event. But a thread that has kept its address then
// points below the innermost of the program's frames, or into those that exit has put in the place of main's.

// deadLocal emits such an address that a crashed thread was using, and reports whether there is one.
func (c *collector) deadLocal(victim *Thread, path []*scope) bool {
	var used []uint64
	if len(path) > 0 {
		for _, v := range path[0].site.Operands {
			steps, _ := c.chain(victim, path[0], v)
			used = append(used, steps...)
		}
	}
	for _, owner := range c.Threads {
		if i := slices.IndexFunc(used, c.vacated(owner)); i >= 0 && owner != victim {
			c.emit(&trace.DeadLocal{At: victim.Event.At, Addr: used[i], Owner: owner.TID})
			return true
		}
	}

	// What lies where main's frame was may also be a live local of a destructor. No static would point to that.
	for _, reg := range c.Space.Arch.Args {
		value, _ := victim.Frames[victim.Event.Interrupted].Regs.Get(reg)
		used = append(used, value)
	}
	for _, owner := range c.Threads {
		low, high := c.underMain(owner)
		for _, addr := range used {
			if addr < low || addr >= high {
				continue
			}
			if holder := pointerIn(c.Scene, addr, keepsWhatItIsGiven); holder.Addr != 0 {
				c.emit(&trace.DeadLocal{At: victim.Event.At, Addr: addr, Owner: owner.TID, Holder: holder})
				return true
			}
		}
	}
	return false
}

// keepsWhatItIsGiven reports the program's own modules, and the C++ library, which may be where std::cout is.
// libc's statics point into live frames too, as strtok's does.
func keepsWhatItIsGiven(m *trace.Module) bool {
	return !m.System || strings.HasPrefix(m.Name(), "libstdc++") || strings.HasPrefix(m.Name(), "libc++")
}

func (c *collector) inSystem(f unwind.Frame) bool {
	im, _ := c.file(inside(&f))
	return im != nil && im.Module.System
}

// reachBelow returns how far under its stack pointer an address is sure to be in a thread's stack.
func (c *collector) reachBelow(t *Thread) uint64 {
	if t.TID == c.At.PID {
		return 1 << 20
	}
	return 32 << 10
}

// vacated returns a test for the addresses of a thread's stack that lie below its innermost frame outside libc.
func (c *collector) vacated(t *Thread) func(addr uint64) bool {
	const redZone = 128
	uncertain := func(f unwind.Frame) bool { return f.Signal || f.Guessed }
	if !t.Event.Stack.Complete || len(t.Frames) == 0 || slices.ContainsFunc(t.Frames, uncertain) {
		return func(uint64) bool { return false }
	}
	sp, _ := t.Frames[0].Regs.Get(c.Space.Arch.SP)
	end := sp - redZone
	for _, f := range t.Frames {
		if !c.inSystem(f) || f.CFA == 0 {
			break
		}
		end = f.CFA
	}
	return func(addr uint64) bool { return sp-c.reachBelow(t) <= addr && addr < end }
}

// underMain returns the part of the main thread's stack that main had, if that has returned.
func (c *collector) underMain(t *Thread) (low, high uint64) {
	i := slices.IndexFunc(t.Frames, func(f unwind.Frame) bool { return c.enclosing(inside(&f)) == "exit" })
	if t.TID != c.At.PID || i < 0 || i+1 == len(t.Frames) || !c.inSystem(t.Frames[i+1]) {
		return 0, 0
	}
	return t.Frames[i].CFA - c.reachBelow(t), t.Frames[i].CFA
}
