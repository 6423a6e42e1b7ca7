package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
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

	flow  *flow
	state *state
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
	leads := map[uint64]bool{}
	for queue := []uint64{site.PC}; len(queue) > 0; queue = queue[1:] {
		for _, pc := range from[queue[0]] {
			if !leads[pc] {
				leads[pc], queue = true, append(queue, pc)
			}
		}
	}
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
	loop, inside := &Loop{}, map[uint64]bool{pc: true}
	for queue := []uint64{pc}; len(queue) > 0; queue = queue[1:] {
		n := f.nodes[queue[0]]
		for _, next := range n.next {
			switch {
			case leads[next] && !inside[next]:
				inside[next], queue = true, append(queue, next)
			case !leads[next] && n.flags == nil:
				loop.Exits = append(loop.Exits, unknown)
			case !leads[next]:
				tested := variables(n.flags)
				if len(tested) == 0 {
					tested = []Value{unknown}
				}
				loop.Exits = append(loop.Exits, tested...)
			}
		}
	}
	loop.Refs = f.collect(func(pc uint64) bool { return inside[pc] })
	return loop
}

// variables returns the operands of a comparison that are not constants.
func variables(flags *[2]Value) []Value {
	return slices.DeleteFunc(slices.Clone(flags[:]), func(v Value) bool { return v.Base == junk || v.is(Constant) })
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
		if flags := f.nodes[branch].flags; !sure[branch] && flags != nil {
			guards = append(guards, variables(flags)...)
		}
	}
	return guards
}

// observe records the watched instruction, which is run on s.
func (f *flow) observe(s *state, st step) {
	site := &Site{Entry: f.fn.Entry, PC: f.pc, SP: s.regs[f.arch.SP], flow: f, state: s.clone(),
		Registers: map[arch.Reg]Value{}, Locals: map[int64]Value{}}
	for _, v := range st.operands {
		if v.Base != junk {
			site.Operands = append(site.Operands, v)
		}
	}
	if st.transfer == calls || st.transfer == jumps {
		c := f.resolve(s, f.pc, st)
		c.Tail = st.transfer == jumps
		site.Call, site.Args = &c, f.machine.arguments(f, s, c.Tail)
		site.Operands = f.passed(s, &site.Args, f.callee(c))
		if _, direct := c.Target.Exact(); !direct {
			site.Operands = append(site.Operands, c.Target)
		}
	}
	for i, v := range s.regs {
		reg := arch.Reg(i)
		// An argument's register that was never touched may be left over from an earlier call.
		kept := slices.Contains(f.arch.CalleeSaved, reg) || !f.after && s.fresh&(1<<reg) != 0
		if kept && v.Base != junk && !v.is(Stack) {
			site.Registers[reg] = v
		}
	}
	for _, sl := range s.slots {
		if sl.frame == 0 && sl.value.Base != junk {
			site.Locals[sl.offset] = sl.value
		}
	}
	// A later visit comes by a loop. It may know more, but its pointers have moved on.
	if old := f.site; old != nil && len(old.Operands) == len(site.Operands) {
		for i, v := range old.Operands {
			site.Operands[i] = f.join(v, site.Operands[i])
		}
		for i, v := range old.Args {
			site.Args[i] = f.join(v, site.Args[i])
		}
	}
	f.site = site
}

// Translate puts a value of the function that s calls in the terms of the function of s.
// What comes of the stack is relative to the latter's frame.
func (s *Site) Translate(v Value) Value { return s.flow.translate(s.state, v, &s.Args) }
