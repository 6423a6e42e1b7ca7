package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// destination returns where a call or jump goes, and the address that it reads that from, if it is a constant.
func (e step) destination() (target Value, through uint64) {
	if e.in.To.Class == insn.Memory {
		if at, ok := e.address(e.in.To).Exact(); ok {
			through = at
		}
	}
	return e.read(e.in.To), through
}

// stubSlot returns the GOT entry through which the PLT entry at addr jumps, or 0 if there is none.
func (e step) stubSlot(addr uint64) uint64 {
	if entry, isStub := e.decoder.Stub(e.code, addr); isStub {
		slot, exact := e.address(entry).Exact()
		if _, _, ok := e.program.Slot(slot); ok && exact {
			return slot
		}
	}
	return 0
}

// resolve finds where a call or a tail call goes, through a PLT entry or the GOT.
func (e step) resolve() Call {
	target, slot := e.destination()
	c := Call{PC: e.in.Addr, Next: e.in.Next, Target: target, Tail: e.in.Kind == insn.Jump}
	if to, ok := target.Exact(); ok && slot == 0 {
		slot = e.stubSlot(to)
	}
	if value, symbol, ok := e.program.Slot(slot); ok {
		c.Target, c.Symbol, c.Slot = value, symbol, slot
	}
	if to, ok := c.Target.Exact(); ok && c.Symbol == "" {
		c.Symbol, _ = e.program.Symbol(to)
	}
	return c
}

// callee returns the summary of the function that a call goes to, or nil if it is not read.
func (f *flow) callee(c Call) *Function {
	to, ok := c.Target.Exact()
	if !ok || f.reading[to] || knownByName(c.Symbol) {
		return nil
	}
	if _, read := f.program.Symbol(to); !read {
		return nil
	}
	// Each callee gets half of what is left, so that one large function does not starve the rest.
	budget := (f.limit - f.spent) / 2
	if f.functions[to] == nil && (budget <= 0 || len(f.reading) >= maxDepth) {
		f.fn.partial = true
		return nil
	}
	fn := f.Function(to, budget)
	f.fn.partial = f.fn.partial || fn.partial
	return fn
}

// arguments returns all that a call could be passing.
func (e step) arguments() (args Arguments) {
	for i, reg := range e.arch.Args {
		args[i] = e.s.regs[reg]
	}
	for i := len(e.arch.Args); i < firstPrivate; i++ {
		at := e.s.regs[e.arch.SP].plus(e.arch.StackArg(i))
		if e.in.Kind == insn.Jump {
			args[i] = e.load(at.plus(e.arch.Pushed())) // A tail call may pass on the function's own.
		} else if sl := e.s.slot(at); sl != nil {
			args[i] = sl.value
		}
	}
	for i, reg := range e.arch.PrivateArgs {
		args[firstPrivate+i] = e.s.regs[reg]
	}
	return args
}

// passed returns the arguments that a call seems to make use of. A register may merely be left over.
func (e step) passed(args *Arguments, callee *Function) (values []Value) {
	used := func(i int) bool {
		switch {
		case callee != nil:
			usesIt := func(r Ref) bool { return r.Data.Base == Argument && int(r.Data.ID) == i }
			return slices.ContainsFunc(callee.Refs, usesIt)
		case i < len(e.arch.Args):
			return i == 0 || e.s.fresh.has(e.arch.Args[i])
		}
		return i < 2
	}
	for i, v := range args {
		if v.Base != junk && used(i) {
			values = append(values, v)
		}
	}
	return values
}

// call applies a call or a tail call, and reports whether it returns.
func (e step) call() bool {
	c, args := e.resolve(), e.arguments()
	if !slices.ContainsFunc(e.fn.Calls, func(old Call) bool { return old.PC == c.PC }) {
		e.fn.Calls = append(e.fn.Calls, c)
	}
	var result Value
	changes := allRegs
	switch callee := e.callee(c); {
	case c.Target.is(ThreadLocal):
		// A TLS descriptor's function keeps every other register.
		result, changes = c.Target, 0
	case callee != nil:
		e.inherit(callee, &args)
		if !callee.Returns {
			return false
		}
		result, changes = e.translate(callee.Result, &args), callee.changes
		if c.Tail {
			e.fn.Pops = callee.Pops
		} else {
			e.s.regs[e.arch.SP] = e.s.regs[e.arch.SP].plus(int64(callee.Pops))
		}
	default:
		result = e.model(c, &args)
		if arch.NeverReturns(c.Symbol) {
			return false
		}
	}
	if destroys(c.Symbol) {
		e.note(args[0], Free, 0)
	}
	e.comeBack(result, changes)
	if e.watch != 0 && !c.Tail {
		e.afterCall = e.s.clone()
	}
	return true
}

// inherit makes what a callee does to data a part of what the caller does.
func (e step) inherit(callee *Function, args *Arguments) {
	e.fn.Indirect = e.fn.Indirect || callee.Indirect
	for _, ref := range callee.Refs {
		e.note(e.translate(ref.Data, args), ref.Access, min(ref.Depth, maxDepth)+1)
	}
	for _, st := range callee.stores {
		e.store(e.translate(st.at, args), e.translate(st.value, args), 1)
	}
}

// comeBack sets the registers after a call. A compiler may keep a value in a
// scratch register across a call to a function that it knows to spare it.
func (e step) comeBack(result Value, changes regSet) {
	for reg := range e.arch.PC {
		if changes.has(reg) && !e.arch.Preserves(reg) {
			e.s.regs[reg] = Value{}
		}
	}
	e.fn.changes |= changes | 1<<e.arch.Result
	*e.s = state{regs: e.s.regs, slots: e.s.slots}
	e.s.regs[e.arch.Result] = result
}

// translate puts a value of a called function in the terms of its caller.
func (e step) translate(v Value, args *Arguments) Value {
	if v.Base == Stack {
		return unknown
	}
	if v.Base != Argument {
		return v
	}
	out := e.wrap(args[v.ID].plus(v.Offset))
	for i := range v.Loads {
		out = e.load(out).plus(int64(v.Then[i]))
	}
	if v.Vague {
		return out.vague()
	}
	return out
}
