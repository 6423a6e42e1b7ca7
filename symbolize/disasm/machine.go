package disasm

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

const maxSlots = 96

// machine is the state on one path through a function, and the flow.Domain of its values.
type machine struct {
	flow.Machine[Value]
	*reading
	in *insn.Inst
	// fresh has the registers written since the last call, and zero the vector registers that are zero.
	fresh, zero arch.RegSet
}

func (f *reading) newMachine() *machine {
	m := &machine{reading: f}
	m.Domain, m.Regs = m, make([]Value, f.arch.PC)
	return m
}

func (m *machine) clone() *machine {
	c := *m
	c.Machine = m.Fork(&c)
	return &c
}

// merge joins another path's state into m, and reports whether m has changed.
func (m *machine) merge(from *machine) (changed bool) {
	update := func(v *Value, other Value) {
		if joined := m.join(*v, other); joined != *v {
			*v, changed = joined, true
		}
	}
	for i := range m.Regs {
		update(&m.Regs[i], from.Regs[i])
	}
	for _, other := range from.Slots {
		if own := m.Slot(other.Addr); own != nil {
			update(&own.Value, other.Value)
		} else {
			m.store(other.Addr, other.Value, 0)
		}
	}
	m.zero &= from.zero
	return changed
}

func (m *machine) Origin(o insn.Operand) Value {
	if o.Thread {
		return Value{Base: ThreadPointer}
	}
	return Number(0)
}

func (m *machine) Index(at, index Value, scale int64) Value {
	m.computes(index)
	switch {
	case m.concrete && index.is(Constant):
		return m.Plus(at, index.Offset*scale)
	case scale == 1:
		return m.sum(at, index)
	case m.mayBePointer(at):
		return at.vague()
	}
	return m.mix(at, index)
}

func (m *machine) Compute(op insn.Op, a, b Value) (v Value) {
	switch op {
	case insn.Convert, insn.Spoil: // What a spoilt register held is still the best guess.
		return a
	case insn.Select:
		return m.join(a, b)
	case insn.Compare, insn.Examine:
		m.compare(a, b)
	case insn.AddressOf:
		v = a
		if a.Loads == 0 && a.Base != Argument {
			m.note(a, Address, 0)
		}
	case insn.FromFlags:
		v = m.mix(m.Flags.Of[0], m.Flags.Of[1])
	case insn.Atomic:
		v = a.vague()
	case insn.Add:
		v = m.sum(a, b)
	case insn.Subtract:
		v = m.difference(a, b)
	default:
		v = m.mix(a, b)
	}
	m.computes(v)
	return v
}

func (m *machine) compare(a, b Value) {
	// A test for NULL does not show that an argument is a number.
	if nullTest := int(m.Effect.A.Size) == m.arch.WordSize && b == Number(0); !nullTest {
		m.computes(a)
		m.computes(b)
	}
	if from, loaded := a.Source(); loaded && m.Effect.B.Class == insn.Constant {
		m.note(from, Test, 0)
	}
}

func (m *machine) Opaque(o insn.Operand) Value {
	if o.Class == insn.Vector && m.zero.Has(o.Reg) {
		return Number(0)
	}
	return unknown
}

func (m *machine) Set(o insn.Operand, v Value) {
	switch op := m.Effect.Op; o.Class {
	case insn.Register:
		if o.Reg == m.arch.SP && op != insn.Adjust {
			// Only a stack pointer that moves by steps shows whether the callees have popped what was expected of them.
			m.fn.Unsure = m.fn.Unsure || op != insn.Add && op != insn.Subtract
			// Aligning the stack, or alloca, starts a frame at an unknown distance from the first.
			if !v.is(Stack) {
				v = Value{Base: Stack, ID: uint32(m.in.Next) | 1}
			}
		}
		m.Regs[o.Reg] = v
		m.fresh |= 1 << o.Reg
		m.fn.changes |= 1 << o.Reg
	case insn.Vector:
		m.computes(v)
		m.zero &^= 1 << o.Reg
		if v == Number(0) {
			m.zero |= 1 << o.Reg
		}
	}
}

func (m *machine) Load(at Value, _ int) Value {
	v := m.load(at)
	if v.Loads > 0 {
		m.note(at, Read, 0)
	} else if !at.is(Stack) {
		m.note(v, Address, 0) // It comes from the GOT.
	}
	return v
}

func (m *machine) Store(at, v Value, _ int) { m.store(at, v, 0) }

// load returns the word at an address.
func (m *machine) load(at Value) Value {
	switch {
	case at.is(Stack):
		if sl := m.Slot(at); sl != nil {
			return sl.Value
		}
		above := at.Offset - m.arch.Pushed()
		if n := len(m.arch.Args) + int(above)/m.arch.WordSize; at.ID == 0 && above >= 0 && n < firstPrivate {
			return Value{Base: Argument, ID: uint32(n)}
		}
	case at == Value{Base: ThreadPointer} && m.arch.TLSBelow:
		return at
	case at.is(Constant):
		if v, _, ok := m.program.Slot(uint64(at.Offset)); ok {
			return v
		}
	}
	if m.rank(at) == rankNumber && !m.concrete {
		return unknown
	}
	return at.deref()
}

func (m *machine) store(at, value Value, depth uint8) {
	if !at.is(Stack) {
		m.noteStore(at, value, depth)
	} else if old := m.Slot(at); old != nil {
		old.Value = value
	} else if len(m.Slots) < maxSlots {
		m.Slots = append(m.Slots, flow.Slot[Value]{Addr: at, Value: value})
	}
}
