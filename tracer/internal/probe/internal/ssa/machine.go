package ssa

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// intSize is the size of the smallest value that is followed. Two of them may share a word.
const intSize = 4

// machine is the flow.Domain of a function's values. It notes in each point what that calls, stores and tests.
type machine struct {
	flow.Machine[*Value]
	*Function
	p *Point
}

func (m *machine) step(p *Point) {
	m.p = p
	p.Stored, p.StoredAt = nil, nil
	p.Made = nil
	tested := m.Run(p.Inst)
	if p.Target == 0 {
		p.Callee = m.Read(p.To)
	}
	if p.Calls() {
		m.Returned(m.arch, m.derived(Result, p.Addr, int64(p.Target), nil, nil), m.mixed(nil, nil), arch.AllRegs)
	} else if p.IfEqual || p.IfUnequal {
		p.test = testOf(tested)
		p.test.Equal = p.IfEqual
	}
}

// testOf returns the value and the constant whose equality the flags tell, if there are such.
func testOf(flags flow.Flags[*Value]) Test {
	switch by := flags.By; {
	case by == nil:
	case by.Op == insn.Mask && by.Dst.Size >= intSize:
		return Test{Value: flags.Of[0]}
	case by.Op == insn.Compare && by.A.Size >= intSize:
		if k, ok := flags.Of[1].Const(); ok {
			return Test{Value: flags.Of[0], Const: k}
		}
	}
	return Test{}
}

func (m *machine) Origin(o insn.Operand) *Value {
	switch {
	case o.Thread:
		return m.ThreadPointer()
	case o.Relative:
		return m.bias
	}
	return m.zero
}

func (m *machine) Compute(op insn.Op, a, b *Value) *Value {
	switch op {
	case insn.AddressOf, insn.Compare, insn.Examine:
		return a
	case insn.Add:
		return m.Index(a, b, 1)
	case insn.Subtract:
		return m.Index(a, b, -1)
	case insn.ShiftLeft:
		if bits, ok := b.Const(); ok && uint64(bits) < 32 {
			return m.Index(m.zero, a, 1<<bits)
		}
	case insn.Xor:
		return m.derived(Mixed, m.p.Addr, exclusiveOr, a, b)
	case insn.RotateRight:
		return m.derived(Mixed, m.p.Addr, rotateRight, a, b)
	case insn.Produce, insn.Spoil: // This equals no other value, not even what the same instruction puts elsewhere.
		return m.derived(Mixed, m.p.Addr, 1+int64(m.Effect.Dst.Reg), nil, nil)
	}
	return m.mixed(a, b)
}

func (m *machine) mixed(a, b *Value) *Value { return m.derived(Mixed, m.p.Addr, 0, a, b) }

func (m *machine) Opaque(insn.Operand) *Value { return m.mixed(nil, nil) }

func (m *machine) Set(o insn.Operand, v *Value) {
	switch e := m.Effect; {
	case o.Class != insn.Register:
		return
	case o.Size < intSize:
		v = m.mixed(v, nil)
	case e.Op == insn.Adjust:
		if popped := o.Reg == m.arch.SP && e.A.Value > 0; popped {
			m.forget(m.Regs[o.Reg], e.A.Value)
		}
	case e.Op != insn.Page: // The function has not yet made an address of a page.
		m.p.Made = v
	}
	m.Regs[o.Reg] = v
}

func (m *machine) Load(addr *Value, size int) *Value {
	if x := m.Slot(addr); x != nil && size >= intSize {
		return x.Value
	}
	if addr.op == ThreadPointer && m.arch.TLSBelow && size == m.arch.WordSize {
		return addr
	}
	return m.derived(Load, m.p.Addr, 0, addr, nil)
}

func (m *machine) Store(addr, v *Value, size int) {
	if size > 8 {
		v = nil // A vector is not modelled.
	}
	_, nearSP := addr.Minus(m.Regs[m.arch.SP])
	_, nearEntrySP := addr.Minus(m.start.Regs[m.arch.SP])
	if !nearSP && !nearEntrySP {
		if m.p.StoredAt == nil {
			m.p.Stored, m.p.StoredAt = v, addr
		}
		return
	}
	m.forget(addr, int64(size))
	if v != nil && size >= intSize {
		m.Slots, m.p.Made = append(m.Slots, flow.Slot[*Value]{Addr: addr, Value: v}), v
	}
}

// forget drops the slots that overlap size bytes at addr. It leaves the state with a list of its own.
func (m *machine) forget(addr *Value, size int64) {
	kept := make([]flow.Slot[*Value], 0, len(m.Slots)+1)
	for _, x := range m.Slots {
		if distance, near := x.Addr.Minus(addr); !near || distance >= size || distance <= -intSize {
			kept = append(kept, x)
		}
	}
	m.Slots = kept
}
