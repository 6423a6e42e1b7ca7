package disasm

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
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

	machine *machine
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
	f := r.newReading(entry, budget)
	f.watch, f.after = pc, returning
	f.run()
	site := f.site
	if site == nil {
		return nil
	}
	n := f.walk.At(site.PC)
	leads := flow.Reachable(n.Preds, func(n *flow.Node) []*flow.Node { return n.Preds })
	site.Before = f.collect(func(pc uint64) bool { return leads[f.walk.At(pc)] || pc == site.PC && site.Call == nil })
	site.Earlier = slices.DeleteFunc(f.fn.Calls, func(c Call) bool { return !leads[f.walk.At(c.PC)] })
	if leads[n] {
		site.Loop = f.loop(n, leads)
	}
	site.Guards = f.guards(n)
	site.Final = len(n.Succs) == 0 && (site.Call == nil || !site.Call.Tail)
	return site
}

// loop finds the loop around an instruction, given those that lead to it.
func (f *reading) loop(around *flow.Node, leads map[*flow.Node]bool) *Loop {
	loop := &Loop{}
	inside := flow.Reachable([]*flow.Node{around}, func(n *flow.Node) (onward []*flow.Node) {
		for _, next := range n.Succs {
			if leads[next] {
				onward = append(onward, next)
			} else if tested := f.tested(n); len(tested) > 0 {
				loop.Exits = append(loop.Exits, tested...)
			} else {
				loop.Exits = append(loop.Exits, unknown)
			}
		}
		return onward
	})
	loop.Refs = f.collect(func(pc uint64) bool { return inside[f.walk.At(pc)] })
	return loop
}

// tested returns the operands of a branch's condition that are not constants.
func (f *reading) tested(n *flow.Node) []Value {
	operands := f.conditions[n]
	return slices.DeleteFunc(operands[:], func(v Value) bool { return v.Base == junk || v.is(Constant) })
}

// guards finds the branches that n depends on: those with one way that is sure to reach it, and one that is not.
func (f *reading) guards(n *flow.Node) (guards []Value) {
	sure := map[*flow.Node]bool{n: true}
	var branches []*flow.Node
	for queue := []*flow.Node{n}; len(queue) > 0; queue = queue[1:] {
		for _, before := range queue[0].Preds {
			if slices.ContainsFunc(before.Succs, func(next *flow.Node) bool { return !sure[next] }) {
				branches = append(branches, before)
			} else if !sure[before] {
				sure[before], queue = true, append(queue, before)
			}
		}
	}
	slices.SortFunc(branches, func(a, b *flow.Node) int { return cmp.Compare(a.Addr, b.Addr) })
	for _, branch := range slices.Compact(branches) {
		if !sure[branch] {
			guards = append(guards, f.tested(branch)...)
		}
	}
	return guards
}

// isWatched reports whether a Site is wanted for this instruction.
func (m *machine) isWatched() bool {
	if m.after {
		return m.in.Next == m.watch && m.in.Calls()
	}
	return m.in.Addr == m.watch
}

// observe records the watched instruction, before it is applied.
func (m *machine) observe() {
	site := &Site{
		Entry: m.fn.Entry, PC: m.in.Addr, SP: m.Regs[m.arch.SP], machine: m.clone(),
		Registers: map[arch.Reg]Value{}, Locals: map[int64]Value{},
	}
	if m.in.Calls() || m.in.Kind == insn.Jump {
		site.Call, site.Args = new(m.resolve()), m.arguments()
		site.Operands = m.passed(&site.Args, m.callee(*site.Call))
		if !site.Call.Target.is(Constant) {
			site.Operands = append(site.Operands, site.Call.Target)
		}
	} else {
		site.Operands = m.mayFaultOn()
	}
	for i, v := range m.Regs {
		// An argument's register that was never touched may be left over from an earlier call.
		kept := m.arch.Preserves(arch.Reg(i)) || !m.after && m.fresh.Has(arch.Reg(i))
		if kept && v.Base != junk && !v.is(Stack) {
			site.Registers[arch.Reg(i)] = v
		}
	}
	for _, sl := range m.Slots {
		if sl.Addr.ID == 0 && sl.Value.Base != junk {
			site.Locals[sl.Addr.Offset] = sl.Value
		}
	}
	// A later visit comes by a loop. It may know more, but its pointers have moved on.
	if old := m.site; old != nil && len(old.Operands) == len(site.Operands) {
		for i, v := range old.Operands {
			site.Operands[i] = m.join(v, site.Operands[i])
		}
		for i, v := range old.Args {
			site.Args[i] = m.join(v, site.Args[i])
		}
	}
	m.site = site
}

// mayFaultOn returns the addresses that the instruction names, and its divisor.
func (m *machine) mayFaultOn() (values []Value) {
	for _, effect := range m.in.Effects {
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
				values = append(values, m.Address(o))
			}
		}
		if effect.Op == insn.Divisor {
			values = append(values, m.Read(effect.A))
		}
	}
	return slices.DeleteFunc(values, func(v Value) bool { return v.Base == junk })
}

// Translate puts a value of the function that s calls in the terms of the function of s.
// What comes of the stack is relative to the latter's frame.
func (s *Site) Translate(v Value) Value { return s.machine.translate(v, &s.Args) }
