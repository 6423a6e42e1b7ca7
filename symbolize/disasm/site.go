package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// Site is what a function is doing at one instruction.
type Site struct {
	// Entry is the function, and PC the instruction.
	Entry, PC uint64
	// Call is set if the instruction is a call or a tail call. Args are then all that it could be passing.
	Call *Call
	Args Arguments
	// Operands are the addresses that the instruction uses and its divisor, or the arguments that a call uses.
	Operands []Value
	// Guards are the operands of the conditions that decide whether the instruction is reached.
	Guards []Value
	// Final reports an instruction after which the function does not go on, such as a call to abort.
	Final bool
	// Registers and Locals hold what the function itself has put there. A local
	// is an offset from the stack pointer on entry. Others may hold anything.
	Registers map[arch.Reg]Value
	Locals    map[int64]Value
	// SP is the stack pointer.
	SP Value
	// Before are the accesses on the paths that lead to the instruction.
	Before []Ref
	// Earlier are the calls on those paths.
	Earlier []Call
	// Loop is set for an instruction in a loop.
	Loop *Loop

	step step
}

// Loop is all the code from which an instruction can be reached again.
type Loop struct {
	// Exits are the operands of the conditions that end the loop.
	Exits []Value
	// Refs are the accesses in the loop.
	Refs []Ref
}

// At reads the function at entry up to the instruction at pc or, with returning, up to
// the call that returns to pc. It returns nil if that is not part of the function.
func (r *Reader) At(entry, pc uint64, returning bool, budget int) *Site {
	f := r.newFlow(entry, budget)
	f.watch, f.after = pc, returning
	f.run()
	site := f.site
	if site == nil {
		return nil
	}
	from := map[uint64][]uint64{}
	for pc, n := range f.nodes {
		for _, next := range n.next {
			from[next] = append(from[next], pc)
		}
	}
	leads := insn.Reached(from[site.PC], func(pc uint64) []uint64 { return from[pc] })
	site.Before = f.collect(func(pc uint64) bool { return leads[pc] || pc == site.PC && site.Call == nil })
	site.Earlier = slices.DeleteFunc(f.fn.Calls, func(c Call) bool { return !leads[c.PC] })
	if leads[site.PC] {
		site.Loop = f.loop(site.PC, leads)
	}
	site.Guards = f.guards(site.PC, from)
	site.Final = len(f.nodes[site.PC].next) == 0 && (site.Call == nil || !site.Call.Tail)
	return site
}

// loop finds the loop around pc, given the instructions that lead to pc.
func (f *flow) loop(pc uint64, leads map[uint64]bool) *Loop {
	loop := &Loop{}
	inside := insn.Reached([]uint64{pc}, func(pc uint64) (onward []uint64) {
		n := f.nodes[pc]
		for _, next := range n.next {
			if leads[next] {
				onward = append(onward, next)
			} else if tested := n.tested(); len(tested) > 0 {
				loop.Exits = append(loop.Exits, tested...)
			} else {
				loop.Exits = append(loop.Exits, unknown)
			}
		}
		return onward
	})
	loop.Refs = f.collect(func(pc uint64) bool { return inside[pc] })
	return loop
}

// tested returns the operands of a branch's condition that are not constants.
func (n *node) tested() []Value {
	return slices.DeleteFunc(slices.Clone(n.flags[:]), func(v Value) bool { return v.Base == junk || v.is(Constant) })
}

// guards finds the branches that pc depends on: those with one way that is sure to reach it, and one that is not.
func (f *flow) guards(pc uint64, from map[uint64][]uint64) []Value {
	sure := map[uint64]bool{pc: true}
	var branches []uint64
	for queue := []uint64{pc}; len(queue) > 0; queue = queue[1:] {
		for _, before := range from[queue[0]] {
			if sure[before] {
				continue
			}
			if slices.ContainsFunc(f.nodes[before].next, func(next uint64) bool { return !sure[next] }) {
				branches = append(branches, before)
			} else {
				sure[before], queue = true, append(queue, before)
			}
		}
	}
	slices.Sort(branches)
	var guards []Value
	for _, branch := range slices.Compact(branches) {
		if !sure[branch] {
			guards = append(guards, f.nodes[branch].tested()...)
		}
	}
	return guards
}

// isWatched reports whether a Site is wanted for this instruction.
func (e step) isWatched() bool {
	if e.after {
		return e.in.Next == e.watch && e.calls()
	}
	return e.in.Addr == e.watch
}

// observe records the watched instruction, before it is applied.
func (e step) observe() {
	site := &Site{
		Entry: e.fn.Entry, PC: e.in.Addr, SP: e.s.regs[e.arch.SP], step: step{e.flow, e.s.clone(), nil},
		Registers: map[arch.Reg]Value{}, Locals: map[int64]Value{},
	}
	if e.calls() || e.in.Kind == insn.Jump {
		site.Call, site.Args = new(e.resolve()), e.arguments()
		site.Operands = e.passed(&site.Args, e.callee(*site.Call))
		if !site.Call.Target.is(Constant) {
			site.Operands = append(site.Operands, site.Call.Target)
		}
	} else {
		site.Operands = e.mayFaultOn()
	}
	for i, v := range e.s.regs {
		// An argument's register that was never touched may be left over from an earlier call.
		kept := e.arch.Preserves(arch.Reg(i)) || !e.after && e.s.fresh.has(arch.Reg(i))
		if kept && v.Base != junk && !v.is(Stack) {
			site.Registers[arch.Reg(i)] = v
		}
	}
	for _, sl := range e.s.slots {
		if sl.frame == 0 && sl.value.Base != junk {
			site.Locals[sl.offset] = sl.value
		}
	}
	// A later visit comes by a loop. It may know more, but its pointers have moved on.
	if old := e.site; old != nil && len(old.Operands) == len(site.Operands) {
		for i, v := range old.Operands {
			site.Operands[i] = e.join(v, site.Operands[i])
		}
		for i, v := range old.Args {
			site.Args[i] = e.join(v, site.Args[i])
		}
	}
	e.site = site
}

// mayFaultOn returns the addresses that the instruction names, and its divisor.
func (e step) mayFaultOn() (values []Value) {
	for _, effect := range e.in.Effects {
		named := []insn.Operand{effect.Dst, effect.A, effect.B}
		switch effect.Op {
		case insn.AddressOf:
			continue
		case insn.Save:
			named = named[1:]
		case insn.Restore:
			named = named[:1]
		}
		for _, o := range slices.Compact(named) {
			if o.Class == insn.Memory {
				values = append(values, e.address(o))
			}
		}
		if effect.Op == insn.Divisor {
			values = append(values, e.read(effect.A))
		}
	}
	return slices.DeleteFunc(values, func(v Value) bool { return v.Base == junk })
}

// Translate puts a value of the function that s calls in the terms of the function of s.
// What comes of the stack is relative to the latter's frame.
func (s *Site) Translate(v Value) Value { return s.step.translate(v, &s.Args) }
