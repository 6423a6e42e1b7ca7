package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

const maxSlots = 96

// state is the symbolic machine before one instruction.
type state struct {
	regs  []Value
	slots []slot
	// flags are the operands that last set the condition codes.
	flags [2]Value
	// fresh has the registers written since the last call, and zero the vector registers that are zero.
	fresh, zero regSet
}

// regSet has a bit for each register.
type regSet uint32

const allRegs = ^regSet(0)

func (s regSet) has(reg arch.Reg) bool { return s&(1<<reg) != 0 }

// slot is a word of the function's stack frame.
type slot struct {
	offset int64
	frame  uint32
	value  Value
}

func (s *state) clone() *state {
	c := *s
	c.regs, c.slots = slices.Clone(s.regs), slices.Clone(s.slots)
	return &c
}

func (s *state) slot(at Value) *slot {
	for i := range s.slots {
		if s.slots[i].offset == at.Offset && s.slots[i].frame == at.ID {
			return &s.slots[i]
		}
	}
	return nil
}

func (s *state) setSlot(at, value Value) {
	if old := s.slot(at); old != nil {
		old.value = value
	} else if len(s.slots) < maxSlots {
		s.slots = append(s.slots, slot{at.Offset, at.ID, value})
	}
}

// rank orders values by how much they say about the data in use. Where two compete, the higher wins.
type rank uint8

const (
	rankJunk rank = iota
	rankUnknown
	rankNumber // a constant that is no address
	rankVague
	rankExact
)

func (f *flow) rank(v Value) rank {
	switch {
	case v.Base == junk:
		return rankJunk
	case v.Base == Unknown:
		return rankUnknown
	case v.Base == Constant && !f.program.Mapped(uint64(v.Offset)):
		return rankNumber
	case v.Vague:
		return rankVague
	}
	return rankExact
}

func (f *flow) isNumber(v Value) bool     { return v.is(Constant) && f.rank(v) == rankNumber }
func (f *flow) mayBePointer(v Value) bool { return f.rank(v) > rankNumber }

// join returns the value to keep where two paths meet. A number is exact only if both agree on it.
func (f *flow) join(a, b Value) Value {
	if a == b {
		return a
	}
	if f.rank(b) > f.rank(a) {
		a, b = b, a
	}
	if f.rank(a) == rankNumber && b.Base != junk {
		return a.vague()
	}
	return a
}

// merge joins from into s, and reports whether s has changed.
func (f *flow) merge(s, from *state) (changed bool) {
	update := func(v *Value, other Value) {
		if joined := f.join(*v, other); joined != *v {
			*v, changed = joined, true
		}
	}
	for i := range s.regs {
		update(&s.regs[i], from.regs[i])
	}
	for _, other := range from.slots {
		at := Value{Offset: other.offset, ID: other.frame}
		if own := s.slot(at); own != nil {
			update(&own.value, other.value)
		} else {
			s.setSlot(at, other.value)
		}
	}
	s.zero &= from.zero
	return changed
}

// sum adds two values, of which at most one is taken to be a pointer.
func (f *flow) sum(a, b Value) Value {
	// The initial-exec and descriptor models add the thread pointer to an offset,
	// which already stands for the variable.
	isVariable := func(v Value) bool { return v.Base == ThreadLocal && v.Loads == 0 }
	switch {
	case a.is(Constant) && b.is(Constant):
		return f.wrap(a.plus(b.Offset))
	case f.isNumber(b), b.is(ThreadPointer) && isVariable(a):
		return a.plus(f.arch.Signed(b.Offset))
	case f.isNumber(a), a.is(ThreadPointer) && isVariable(b):
		return b.plus(f.arch.Signed(a.Offset))
	case b.is(Constant):
		return b.vague()
	}
	return f.mix(a, b)
}

func (f *flow) difference(a, b Value) Value {
	switch {
	case f.isNumber(b):
		return f.wrap(a.plus(-f.arch.Signed(b.Offset)))
	case a.is(ThreadPointer) && b.is(ThreadLocal):
		return b
	}
	return f.mix(a, b)
}

// mix returns the result of any other arithmetic on two values.
func (f *flow) mix(a, b Value) Value {
	f.computes(a)
	f.computes(b)
	if f.rank(b) > f.rank(a) {
		a = b
	}
	if !f.mayBePointer(a) {
		return unknown
	}
	return a.vague()
}

// wrap cuts a constant to the size of a word.
func (f *flow) wrap(v Value) Value {
	if v.Base == Constant {
		v.Offset = int64(f.arch.Word(uint64(v.Offset)))
	}
	return v
}
