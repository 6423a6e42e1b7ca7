package flow

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// Domain gives meaning to the values of a machine. The zero V stands for an operand that an effect does not have.
type Domain[V any] interface {
	// Origin returns what an operand's Value is counted from: 0, the load bias or the thread pointer.
	Origin(o insn.Operand) V
	Plus(v V, n int64) V
	// Index returns the address base + index*scale.
	Index(base, index V, scale int64) V
	// Compute returns the result of an operation that is more than a move, and is shown comparisons too.
	Compute(op insn.Op, a, b V) V
	// Opaque returns the value of a register that is not in Regs, or of too small a part of one that is.
	Opaque(o insn.Operand) V
	// Set writes to a register of any class. Load and Store reach memory, and choose what is a slot.
	Set(o insn.Operand, v V)
	Load(at V, size int) V
	Store(at, v V, size int)
}

// State is what is known before one instruction.
type State[V comparable] struct {
	// Regs has the general registers, by arch.Reg.
	Regs  []V
	Slots []Slot[V]
	Flags Flags[V]
}

// Slot is a word on the stack. Calls are taken to leave it alone.
type Slot[V any] struct{ Addr, Value V }

// Flags says where the condition flags came from.
type Flags[V any] struct {
	// By is the latest effect that may have changed them, or nil.
	By *insn.Effect
	// Of has the operands of the latest comparison, or else first the result of the latest arithmetic.
	Of [2]V
}

// Slot returns the slot at an address, or nil.
func (s *State[V]) Slot(addr V) *Slot[V] {
	for i := range s.Slots {
		if s.Slots[i].Addr == addr {
			return &s.Slots[i]
		}
	}
	return nil
}

// Returned makes the state after a call. A register that the callee changes, and need not restore, is lost.
func (s *State[V]) Returned(a *arch.Arch, result, lost V, changes arch.RegSet) {
	for reg := range a.PC {
		if changes.Has(reg) && !a.Preserves(reg) {
			s.Regs[reg] = lost
		}
	}
	s.Regs[a.Result], s.Flags = result, Flags[V]{}
}

// Machine applies instructions to a state. Its Domain embeds it, and so sees the state and the effect.
type Machine[V comparable] struct {
	State[V]
	Domain Domain[V]
	// MinSize is the size of the smallest part of a register that stands for the whole.
	MinSize uint16
	// Effect is the one being applied.
	Effect *insn.Effect
}

// Fork returns a machine with a copy of the state, for another domain to embed.
func (m *Machine[V]) Fork(d Domain[V]) Machine[V] {
	s := State[V]{slices.Clone(m.Regs), slices.Clone(m.Slots), m.Flags}
	return Machine[V]{State: s, Domain: d, MinSize: m.MinSize}
}

// Run applies the effects of an instruction, and returns the flags that it tests if it is a branch.
func (m *Machine[V]) Run(in *insn.Inst) (tested Flags[V]) {
	before := m.Flags
	for i := range in.Effects {
		m.Effect = &in.Effects[i]
		m.apply(m.Effect)
	}
	if in.Kind == insn.Branch {
		tested, m.Flags = m.Flags, before
	}
	return tested
}

func (m *Machine[V]) apply(e *insn.Effect) {
	var none V
	if e.Flags {
		m.Flags.By = e
	}
	switch e.Op {
	case insn.Move, insn.Save, insn.Restore, insn.Page:
		m.write(e.Dst, m.Read(e.A))
	case insn.AddressOf:
		m.write(e.Dst, m.Domain.Compute(e.Op, m.Address(e.A), none))
	case insn.Swap:
		a, b := m.Read(e.Dst), m.Read(e.A)
		m.write(e.Dst, b)
		m.write(e.A, a)
	case insn.Adjust:
		m.write(e.Dst, m.Domain.Plus(m.Read(e.Dst), e.A.Value))
	case insn.Compare, insn.Examine:
		m.Flags.Of = [2]V{m.Read(e.A), m.Read(e.B)}
		m.Domain.Compute(e.Op, m.Flags.Of[0], m.Flags.Of[1])
	case insn.Touch, insn.Divisor:
		m.Read(e.A)
	case insn.Spoil:
		m.Regs[e.Dst.Reg] = m.Domain.Compute(e.Op, m.Regs[e.Dst.Reg], none)
	case insn.Atomic:
		old := m.Read(e.Dst)
		m.compute(e, old, m.Read(e.A))
		m.write(e.B, old)
	default:
		m.compute(e, m.Read(e.A), m.Read(e.B))
	}
}

func (m *Machine[V]) compute(e *insn.Effect, a, b V) {
	v := m.Domain.Compute(e.Op, a, b)
	if e.Flags {
		m.Flags.Of = [2]V{v}
	}
	m.write(e.Dst, v)
}

// Address returns the address of an operand in memory.
func (m *Machine[V]) Address(o insn.Operand) (at V) {
	switch {
	case o.Reg == arch.NoReg:
		at = m.Domain.Origin(o)
	case o.Thread:
		at = m.Domain.Compute(insn.Add, m.Domain.Origin(o), m.Regs[o.Reg])
	default:
		at = m.Regs[o.Reg]
	}
	at = m.Domain.Plus(at, o.Value)
	if o.Scale != 0 {
		at = m.Domain.Index(at, m.Regs[o.Index], int64(o.Scale))
	}
	return at
}

// Read returns the value of an operand.
func (m *Machine[V]) Read(o insn.Operand) (v V) {
	switch {
	case o.Class == insn.None:
		return v
	case o.Class == insn.Register && o.Size >= m.MinSize:
		return m.Regs[o.Reg]
	case o.Class == insn.Constant:
		return m.Domain.Plus(m.Domain.Origin(o), o.Value)
	case o.Class == insn.Memory:
		return m.Domain.Load(m.Address(o), int(o.Size))
	}
	return m.Domain.Opaque(o)
}

func (m *Machine[V]) write(o insn.Operand, v V) {
	if o.Class == insn.Memory {
		m.Domain.Store(m.Address(o), v, int(o.Size))
	} else {
		m.Domain.Set(o, v)
	}
}
