package flow

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// intSize is the size of the smallest value that is followed. Two of them may share a word.
const intSize = 4

// step applies one instruction to a state, and notes in its point what it calls, stores and tests.
type step struct {
	*Function
	p *Point
	s *state
}

func (e step) run() {
	p, flags := e.p, e.s.flags
	p.Stored, p.StoredAt = nil, nil
	p.Made = nil
	for i := range p.Effects {
		e.apply(&p.Effects[i])
	}
	if p.To.Class != insn.None && p.Target == 0 {
		p.Callee = e.read(p.To)
	}
	switch {
	case p.calls():
		lost := e.mixed(nil, nil)
		for reg := range e.arch.PC {
			if !e.arch.Preserves(reg) {
				e.s.regs[reg] = lost
			}
		}
		e.s.regs[e.arch.Result], e.s.flags = e.derived(Result, p.Addr, int64(p.Target), nil, nil), Test{}
	case p.IfEqual || p.IfUnequal:
		p.test = Test{e.s.flags.Value, e.s.flags.Const, p.IfEqual}
		e.s.flags = flags
	case p.Kind == insn.Branch:
		e.s.flags = flags
	}
}

func (e step) apply(effect *insn.Effect) {
	if effect.Flags {
		e.s.flags = Test{}
	}
	switch dst, src := effect.Dst, effect.A; effect.Op {
	case insn.Move, insn.Save, insn.Restore:
		if dst.Class == insn.Memory && dst.Size > 8 {
			e.store(dst, nil)
		} else if dst.Class != insn.Vector {
			e.write(dst, e.read(src))
		}
	case insn.AddressOf:
		e.write(dst, e.address(src))
	case insn.Page:
		e.s.regs[dst.Reg] = e.read(src) // The function has not yet made an address of it.
	case insn.Swap:
		a, b := e.read(dst), e.read(src)
		e.write(dst, b)
		e.write(src, a)
	case insn.Adjust:
		if popped := dst.Reg == e.arch.SP && src.Value > 0; popped {
			e.forget(e.s.regs[dst.Reg], src.Value)
		}
		e.s.regs[dst.Reg] = e.Plus(e.s.regs[dst.Reg], src.Value)
	case insn.Compare:
		a := e.read(src)
		if k, ok := e.read(effect.B).Const(); ok && src.Size >= intSize {
			e.s.flags = Test{Value: a, Const: k}
		}
	case insn.Atomic:
		v := e.mixed(e.read(dst), e.read(src))
		e.write(dst, v)
		e.write(effect.B, e.fresh(effect.B))
	case insn.Produce, insn.Spoil:
		e.write(dst, e.fresh(dst))
	case insn.Examine, insn.Touch, insn.Divisor:
	default:
		v := e.compute(effect.Op, e.read(src), e.read(effect.B))
		if effect.Op == insn.Mask && effect.Flags && dst.Size >= intSize {
			e.s.flags = Test{Value: v}
		}
		e.write(dst, v)
	}
}

func (e step) compute(op insn.Op, a, b *Value) *Value {
	switch op {
	case insn.Add:
		return e.Index(a, b, 1)
	case insn.Subtract:
		return e.Index(a, b, -1)
	case insn.ShiftLeft:
		if bits, ok := b.Const(); ok && uint64(bits) < 32 {
			return e.Index(e.Const(0), a, 1<<bits)
		}
	case insn.Xor:
		return e.derived(Mixed, e.p.Addr, exclusiveOr, a, b)
	case insn.RotateRight:
		return e.derived(Mixed, e.p.Addr, rotateRight, a, b)
	}
	return e.mixed(a, b)
}

func (e step) mixed(a, b *Value) *Value { return e.derived(Mixed, e.p.Addr, 0, a, b) }

// fresh returns a value for dst that equals no other, not even what the same instruction puts elsewhere.
func (e step) fresh(dst insn.Operand) *Value {
	return e.derived(Mixed, e.p.Addr, 1+int64(dst.Reg), nil, nil)
}

func (e step) address(o insn.Operand) (v *Value) {
	if o.Reg == arch.NoReg {
		v = e.constant(o)
	} else {
		v = e.Plus(e.s.regs[o.Reg], o.Value)
	}
	if o.Scale != 0 {
		v = e.Index(v, e.s.regs[o.Index], int64(o.Scale))
	}
	if o.Thread {
		v = e.Index(v, e.ThreadPointer(), 1)
	}
	return v
}

func (e step) constant(o insn.Operand) *Value {
	if o.Relative {
		return e.Pointer(uint64(o.Value))
	}
	return e.Const(o.Value)
}

// read returns an operand's value, or nil if there is no operand.
func (e step) read(o insn.Operand) *Value {
	switch {
	case o.Class == insn.None:
		return nil
	case o.Class == insn.Constant:
		return e.constant(o)
	case o.Class == insn.Memory:
		return e.load(o)
	case o.Class == insn.Register && o.Size >= intSize:
		return e.s.regs[o.Reg]
	}
	return e.mixed(nil, nil)
}

func (e step) write(o insn.Operand, v *Value) {
	switch {
	case o.Class == insn.Memory:
		e.store(o, v)
	case o.Class == insn.Register && o.Size >= intSize:
		e.s.regs[o.Reg], e.p.Made = v, v
	case o.Class == insn.Register:
		e.s.regs[o.Reg] = e.mixed(v, nil)
	}
}

func (e step) load(o insn.Operand) *Value {
	addr := e.address(o)
	if v := e.s.get(place{slot: addr}); v != nil && o.Size >= intSize {
		return v
	}
	if addr.op == ThreadPointer && e.arch.TLSBelow && int(o.Size) == e.arch.WordSize {
		return addr
	}
	return e.derived(Load, e.p.Addr, 0, addr, nil)
}

// store writes to memory. A nil value is one that is not modelled.
func (e step) store(o insn.Operand, v *Value) {
	addr := e.address(o)
	_, nearSP := addr.Minus(e.s.regs[e.arch.SP])
	_, nearEntrySP := addr.Minus(e.start.regs[e.arch.SP])
	if !nearSP && !nearEntrySP {
		if e.p.StoredAt == nil {
			e.p.Stored, e.p.StoredAt = v, addr
		}
		return
	}
	e.forget(addr, int64(o.Size))
	if v != nil && o.Size >= intSize {
		e.s.slots, e.p.Made = append(e.s.slots, slot{addr, v}), v
	}
}

// forget drops the slots that overlap size bytes at addr. It leaves the state with a list of its own.
func (e step) forget(addr *Value, size int64) {
	kept := make([]slot, 0, len(e.s.slots)+1)
	for _, x := range e.s.slots {
		if distance, near := x.addr.Minus(addr); !near || distance >= size || distance <= -intSize {
			kept = append(kept, x)
		}
	}
	e.s.slots = kept
}
