package evidence

import (
	"maps"
	"slices"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// A shutdown call harms the variables of its library, as a destructor does, and the handle that it was given. What
// hangs on a handle is on the heap, and is freed in loops and through pointers that no reading of code can follow.
// But pointers stay behind: a cursor points to its database, and the remains of an arena to its blocks. So the
// search is through memory, from what the crashed thread was working on to the handle, and the other way.

const (
	// maxShutdownsRead bounds the functions whose code is read, the latest first.
	maxShutdownsRead = 24
	// shutdownBudget is what each may cost. One that shuts down a whole library reaches far.
	shutdownBudget = 40_000
	// objectReach is how much of an object of unknown size is taken to belong to it.
	objectReach = 256
	// maxHops is how many pointers may lie between an object and the handle that it leads to.
	maxHops = 3
)

// shutdownEffects emits what the shutdown calls did to data near the sorted addresses that the victim
// uses. It returns the addresses outside any variable that a use is worth comparing with.
func (c *collector) shutdownEffects(victim *Thread, used []uint64) (heap []uint64) {
	read := map[uint64]bool{}
	for _, s := range slices.Backward(c.Shutdowns) {
		if read[s.Function.Addr] || len(read) == maxShutdownsRead || s.Kind == trace.ShutdownInterpreter {
			continue
		}
		read[s.Function.Addr] = true
		budget := destructorBudget
		if s.Kind.Teardown() {
			budget = shutdownBudget
		}
		fn := c.reader.Function(s.Function.Addr, budget)
		effect := c.effect(c.At, fn)
		for _, touch := range c.touches(victim, &trace.Call{At: s.At, Kind: trace.ExitHandler, Object: s.Handle}, fn) {
			if len(effect.Touches) < maxTouches && (within(used, touch.Data.Addr) || touch.Value != 0 && within(used, touch.Value)) {
				touch.Data = c.pointer(victim, touch.Data.Addr)
				effect.Touches, heap = append(effect.Touches, touch), append(heap, touch.Value, touch.Data.Addr)
			}
		}
		c.emit(effect)
	}
	return heap
}

// staleHandles emits the closest tie of the victim to each handle that was shut down.
func (c *collector) staleHandles(t *Thread, path []*scope, u *uses) {
	var operands []uint64
	for _, use := range u.list {
		if use.Route == trace.RouteOperand {
			operands = append(operands, use.Data.Addr)
		}
	}
	type search struct{ held, reached map[uint64]bool }
	searches, done := map[*trace.Module]search{}, map[uint64]bool{0: true}
	for _, s := range slices.Backward(c.Shutdowns) {
		handle, library := s.Handle.Addr, s.Function.Module
		if done[handle] {
			continue
		}
		done[handle] = true
		found, ok := searches[library]
		if !ok {
			found.held = c.heldIn(t, path, library)
			found.reached = c.reachedFrom(slices.Concat(operands, slices.Sorted(maps.Keys(found.held))))
			searches[library] = found
		}
		size := min(max(c.blockSize(handle), blockAlignment), near)
		event := &trace.Stale{At: t.Event.At, Handle: handle, Freed: c.freeBlock(handle) != 0 || !c.readable(handle)}
		switch {
		case slices.ContainsFunc(operands, func(addr uint64) bool { return addr-handle < size }):
			event.Tie = trace.TieOperand
		case found.held[handle]:
			event.Tie = trace.TieHeld
		case found.reached[handle]:
			event.Tie = trace.TieReferrer
		case len(done) <= maxShutdownsRead && c.owned(t, s, operands):
			event.Tie = trace.TieOwned
		default:
			continue
		}
		c.emit(event)
	}
}

// heldIn returns the words that the functions of a library hold on a path, and the arguments that were passed to it.
func (c *collector) heldIn(t *Thread, path []*scope, library *trace.Module) map[uint64]bool {
	held := map[uint64]bool{}
	for _, s := range path {
		if im := c.Space.Image(s.site.Entry); im == nil || im.Module != library {
			continue
		}
		for word := range c.held(t, s) {
			held[word] = true
		}
		if s.caller == nil {
			continue
		}
		for _, argument := range s.caller.site.Operands {
			if word, ok := c.evaluate(t, s.caller, argument).value(); ok {
				held[word] = true
			}
		}
	}
	// A function that fails at once still has its arguments where they were passed.
	if frame := t.Frames[t.Event.Interrupted]; len(c.Space.Arch.Args) > 0 && len(held) > 0 {
		if word, ok := frame.Regs.Get(c.Space.Arch.Args[0]); ok {
			held[word] = true
		}
	}
	return held
}

// reachedFrom returns the pointers that are found within a few hops of some objects. It does not look into
// the stack, which is full of the handles of calls that are over.
func (c *collector) reachedFrom(objects []uint64) map[uint64]bool {
	const maxObjects, firstPage = 2000, 1 << 16
	reached := map[uint64]bool{}
	for hop, looked := 0, 0; hop < maxHops; hop++ {
		var next []uint64
		for _, object := range objects {
			if object < firstPage || c.onStack(object) || c.Mapped(object) || looked == maxObjects {
				continue
			}
			looked++
			for _, word := range c.fields(object) {
				if !reached[word] {
					reached[word], next = true, append(next, word)
				}
			}
		}
		objects = next
	}
	return reached
}

// fields returns the words of an object on the heap, but for those in which malloc links a free
// block to its neighbours.
func (c *collector) fields(object uint64) []uint64 {
	size := c.blockSize(object)
	if size == 0 {
		return c.words(object, objectReach/4)
	}
	words := c.words(object, min(size-c.wordSize(), 2*objectReach))
	if c.isFree(object) {
		return words[min(2, len(words)):]
	}
	return words
}

// onStack reports an address in the used part of the stack of a captured thread.
func (c *collector) onStack(addr uint64) bool {
	const redZone = 128
	return slices.ContainsFunc(c.Threads, func(t *Thread) bool {
		sp, _ := t.Regs.Get(c.Space.Arch.SP)
		return len(t.Frames) > 0 && addr >= sp-redZone && addr < t.Frames[max(0, len(t.Frames)-2)].CFA
	})
}

// owned reports that the remains of a handle lead to the mapping that faulted, or to a free block that
// one of the operands is in.
func (c *collector) owned(t *Thread, s *trace.Shutdown, operands []uint64) bool {
	if c.wasMapped(s.Handle.Addr) {
		return true
	}
	remains := []*trace.Call{{Kind: trace.ExitHandler, Object: s.Handle, Held: [2]uint64{s.Handle.Addr}}}
	return slices.ContainsFunc(operands, func(addr uint64) bool {
		block := c.freeBlock(addr)
		return block != 0 && c.formerOwner(t, remains, block) != nil
	})
}

// wasMapped reports that the remains of a handle point into the same hole as the fault, as after a munmap.
func (c *collector) wasMapped(handle uint64) bool {
	const segvUnmapped, largest = 1, 1 << 30
	fault := c.Capture.Fault
	if c.Capture.Signal != int(unix.SIGSEGV) || c.Capture.Code != segvUnmapped || fault < largest {
		return false
	}
	return slices.ContainsFunc(append(c.fields(handle), handle), func(word uint64) bool {
		start := word &^ (near - 1)
		return fault-start < largest && !c.readable(word) && !c.readable(start+(fault-start)/2)
	})
}

// results emits the library function that the victim called last, if it failed on a value that has no other source.
// That is a null pointer, or what a check tested before it chose to abort or to throw.
func (c *collector) results(t *Thread, path []*scope) {
	if len(path) == 0 {
		return
	}
	if c.Capture.Code > 0 && c.Capture.Fault < near {
		c.result(t, path[0], path[0].site.Operands)
	}
	for _, s := range path {
		if !s.site.Final || c.Capture.Code > 0 {
			return
		}
		c.result(t, s, s.site.Guards)
	}
}

func (c *collector) result(t *Thread, in *scope, values []disasm.Value) {
	for _, v := range values {
		s := in
		for v.Base == disasm.Argument && v.Loads == 0 && s.caller != nil {
			v, s = s.caller.site.Translate(v), s.caller
		}
		callee := c.lastCall(s)
		library := c.Space.Loaded(callee)
		if library == nil || library.Contains(s.site.Entry) {
			continue
		}
		// What is known of a result is a number that differs by path, or a variable of the library.
		root, exact := v.Root().Exact()
		ofLibrary := exact && library.Contains(root)
		differsByPath := exact && v.Vague && !c.Mapped(root)
		if !v.Known() || ofLibrary || differsByPath {
			c.emit(&trace.Result{At: t.Event.At, Function: c.Space.Function(callee)})
			return
		}
	}
}

// lastCall returns the function that was called last before a site, or 0. On the way to an abort or a
// throw, the calls that make the message do not count.
func (c *collector) lastCall(s *scope) uint64 {
	var last disasm.Call
	for _, call := range s.site.Earlier {
		callee, _ := call.Target.Exact()
		// The code that gives up may have been moved to a cold part, which lies before its function.
		before := call.PC < s.site.PC || s.site.Final
		if before && call.PC > last.PC && (!s.site.Final || c.own(callee)) {
			last = call
		}
	}
	callee, _ := last.Target.Exact()
	return callee
}
