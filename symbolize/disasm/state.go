package disasm

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

const maxSlots = 96

// state is the symbolic machine before one instruction.
type state struct {
	regs  [arch.MaxRegs - 1]Value
	slots []slot
	// flags are the operands that last set the condition codes.
	flags [2]Value
	// fresh has a bit for each register written since the last call, and zero one for each vector register that is zero.
	fresh, zero uint32
}

// slot is a word of the function's stack frame.
type slot struct {
	offset int64
	frame  uint32
	value  Value
}

func (s *state) clone() *state {
	c := *s
	c.slots = slices.Clone(s.slots)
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

// rank orders values by how much they say about the data in use.
func (f *flow) rank(v Value) int {
	switch {
	case !v.Known():
		return int(v.Base)
	case v.Base == Constant && !f.program.Mapped(uint64(v.Offset)):
		return 2
	case v.Vague:
		return 3
	}
	return 4
}

// join returns the value to keep where two paths meet. A number is exact only if both agree on it.
func (f *flow) join(a, b Value) Value {
	if a == b {
		return a
	}
	ra, rb := f.rank(a), f.rank(b)
	if rb > ra {
		a, ra, rb = b, rb, ra
	}
	if ra == 2 && rb > 0 {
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
	switch {
	case b.is(Constant) && a.is(Constant):
		return f.wrap(a.plus(b.Offset))
	case b.is(Constant) && f.rank(b) == 2:
		return a.plus(f.signed(b.Offset))
	case a.is(Constant) && f.rank(a) == 2:
		return b.plus(f.signed(a.Offset))
	// The initial-exec and descriptor models add the thread pointer to an offset, which already stands for the variable.
	case a.is(ThreadPointer) && b.Base == ThreadLocal && b.Loads == 0:
		return b.plus(a.Offset)
	case b.is(ThreadPointer) && a.Base == ThreadLocal && a.Loads == 0:
		return a.plus(b.Offset)
	case b.is(Constant):
		return b.vague()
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
	if f.rank(a) <= 2 {
		return unknown
	}
	return a.vague()
}

// computes notes arithmetic on an argument, after which it may no longer be followed.
func (f *flow) computes(v Value) {
	if v.Base == Argument && v.Loads == 0 {
		f.note(Value{Base: Argument, ID: v.ID}, Compute, 0)
	}
}

// wrap cuts a constant to the size of a word.
func (f *flow) wrap(v Value) Value {
	if f.arch.WordSize == 4 && v.Base == Constant {
		v.Offset = int64(uint32(v.Offset))
	}
	return v
}

func (f *flow) signed(n int64) int64 {
	if f.arch.WordSize == 4 {
		return int64(int32(n))
	}
	return n
}

// load returns the word at an address.
func (f *flow) load(s *state, at Value) Value {
	word := int64(f.arch.WordSize)
	switch {
	case at.is(Stack):
		if sl := s.slot(at); sl != nil {
			return sl.value
		}
		if n := at.Offset/word - 1 + int64(len(f.arch.Args)); at.ID == 0 && at.Offset >= word && n < 6 {
			return Value{Base: Argument, ID: uint32(n)}
		}
	case at.is(ThreadPointer) && at.Offset == 0:
		return at // The first word of a thread's control block points to itself.
	case at.is(Constant):
		if v, _, ok := f.program.Slot(uint64(at.Offset)); ok {
			return v
		}
	}
	if at.Base == Constant && f.rank(at) == 2 && !f.concrete {
		return unknown
	}
	return at.deref()
}

// translate puts a value of a called function in the terms of its caller.
func (f *flow) translate(s *state, v Value, args *Arguments) Value {
	if v.Base == Stack {
		return unknown
	}
	if v.Base != Argument {
		return v
	}
	out := f.wrap(args[v.ID].plus(v.Offset))
	for i := range v.Loads {
		out = f.load(s, out).plus(int64(v.Then[i]))
	}
	if v.Vague {
		return out.vague()
	}
	return out
}
