package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// destination returns where a call or jump goes, and the address that it reads that from, if it is a constant.
func (m *machine) destination() (target Value, through uint64) {
	if m.in.To.Class == insn.Memory {
		if at, ok := m.Address(m.in.To).Exact(); ok {
			through = at
		}
	}
	return m.Read(m.in.To), through
}

// stubSlot returns the GOT entry through which the PLT entry at addr jumps, or 0 if there is none.
func (m *machine) stubSlot(addr uint64) uint64 {
	if entry, isStub := m.decoder.Stub(m.code, addr); isStub {
		slot, exact := m.Address(entry).Exact()
		if _, _, ok := m.program.Slot(slot); ok && exact {
			return slot
		}
	}
	return 0
}

// resolve finds where a call or a tail call goes, through a PLT entry or the GOT.
func (m *machine) resolve() Call {
	target, slot := m.destination()
	c := Call{PC: m.in.Addr, Next: m.in.Next, Target: target, Tail: m.in.Kind == insn.Jump}
	if to, ok := target.Exact(); ok && slot == 0 {
		slot = m.stubSlot(to)
	}
	if value, symbol, ok := m.program.Slot(slot); ok {
		c.Target, c.Symbol, c.Slot = value, symbol, slot
	}
	if to, ok := c.Target.Exact(); ok && c.Symbol == "" {
		c.Symbol, _ = m.program.Symbol(to)
	}
	return c
}

// callee returns the summary of the function that a call goes to, or nil if it is not read.
func (f *reading) callee(c Call) *Function {
	to, ok := c.Target.Exact()
	if !ok || f.active[to] || knownByName(c.Symbol) {
		return nil
	}
	if _, read := f.program.Symbol(to); !read {
		return nil
	}
	// Each callee gets half of what is left, so that one large function does not starve the rest.
	budget := (f.limit - f.spent) / 2
	if f.functions[to] == nil && (budget <= 0 || len(f.active) >= maxDepth) {
		f.fn.partial = true
		return nil
	}
	fn := f.Function(to, budget)
	f.fn.partial = f.fn.partial || fn.partial
	return fn
}

// arguments returns all that a call could be passing.
func (m *machine) arguments() (args Arguments) {
	for i, reg := range m.arch.Args {
		args[i] = m.Regs[reg]
	}
	for i := len(m.arch.Args); i < firstPrivate; i++ {
		at := m.Regs[m.arch.SP].plus(m.arch.StackArg(i))
		if m.in.Kind == insn.Jump {
			args[i] = m.load(at.plus(m.arch.Pushed())) // A tail call may pass on the function's own.
		} else if sl := m.Slot(at); sl != nil {
			args[i] = sl.Value
		}
	}
	for i, reg := range m.arch.PrivateArgs {
		args[firstPrivate+i] = m.Regs[reg]
	}
	return args
}

// passed returns the arguments that a call seems to make use of. A register may merely be left over.
func (m *machine) passed(args *Arguments, callee *Function) (values []Value) {
	used := func(i int) bool {
		switch {
		case callee != nil:
			usesIt := func(r Ref) bool { return r.Data.Base == Argument && int(r.Data.ID) == i }
			return slices.ContainsFunc(callee.Refs, usesIt)
		case i < len(m.arch.Args):
			return i == 0 || m.fresh.Has(m.arch.Args[i])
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
func (m *machine) call() bool {
	c, args := m.resolve(), m.arguments()
	if !slices.ContainsFunc(m.fn.Calls, func(old Call) bool { return old.PC == c.PC }) {
		m.fn.Calls = append(m.fn.Calls, c)
	}
	var result Value
	changes := arch.AllRegs
	switch callee := m.callee(c); {
	case c.Target.is(ThreadLocal):
		// A TLS descriptor's function keeps every other register.
		result, changes = c.Target, 0
	case callee != nil:
		m.inherit(callee, &args)
		if !callee.Returns {
			return false
		}
		result, changes = m.translate(callee.Result, &args), callee.changes
		if c.Tail {
			m.fn.Pops = callee.Pops
		} else {
			m.Regs[m.arch.SP] = m.Regs[m.arch.SP].plus(int64(callee.Pops))
		}
	default:
		result = m.model(c, &args)
		if arch.NeverReturns(c.Symbol) {
			return false
		}
	}
	if destroys(c.Symbol) {
		m.note(args[0], Free, 0)
	}
	// A compiler may keep a value in a scratch register across a call to a function that it knows to spare it.
	m.Returned(m.arch, result, Value{}, changes)
	m.fresh, m.zero = 0, 0
	m.fn.changes |= changes | 1<<m.arch.Result
	if m.watch != 0 && !c.Tail {
		m.afterCall = m.clone()
	}
	return true
}

// inherit makes what a callee does to data a part of what the caller does.
func (m *machine) inherit(callee *Function, args *Arguments) {
	m.fn.Indirect = m.fn.Indirect || callee.Indirect
	for _, ref := range callee.Refs {
		m.note(m.translate(ref.Data, args), ref.Access, min(ref.Depth, maxDepth)+1)
	}
	for _, st := range callee.stores {
		m.store(m.translate(st.at, args), m.translate(st.value, args), 1)
	}
}

// translate puts a value of a called function in the terms of its caller.
func (m *machine) translate(v Value, args *Arguments) Value {
	if v.Base == Stack {
		return unknown
	}
	if v.Base != Argument {
		return v
	}
	out := m.Plus(args[v.ID], v.Offset)
	for i := range v.Loads {
		out = m.load(out).plus(int64(v.Then[i]))
	}
	if v.Vague {
		return out.vague()
	}
	return out
}
