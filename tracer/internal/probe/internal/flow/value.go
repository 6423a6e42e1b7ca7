package flow

import "iter"

// Op is how a Value came about.
type Op uint8

// The origins of a value.
const (
	// Sum is a constant plus multiples of other values, none of them a Sum.
	Sum Op = iota
	// Input is what a register or a stack argument held at the function's entry.
	Input
	// Bias is the load bias.
	Bias
	// ThreadPointer is the thread pointer.
	ThreadPointer
	// Load is a word read from memory.
	Load
	// Mixed is computed from up to two values in a way that is not modelled.
	Mixed
	// Result is what a call returned.
	Result
	// Merge is one of several values, according to the path taken.
	Merge
)

// The operations that a Mixed remembers, in k.
const (
	exclusiveOr = -1 - iota
	rotateRight
)

// Value is a symbolic word. Within a Function, equal values are the same pointer.
// The width of integers is ignored: a 32-bit copy of a value is that value.
type Value struct {
	node
	id int
	// inputs holds a Merge's value along each of block.preds.
	inputs []*Value
	block  *block
}

type node struct {
	op Op
	// at is the instruction or block that made the value. It is 0 for a Load that a probe is to do.
	at uint64
	linear
}

// linear is the content of a Sum. Other values keep their operands in the same fields.
type linear struct {
	k     int64
	terms [3]term
}

type term struct {
	value *Value
	times int64
}

// Op returns the value's origin.
func (v *Value) Op() Op { return v.op }

// From returns the address that a Load read, and nil for any other value.
func (v *Value) From() *Value {
	if v.op != Load {
		return nil
	}
	return v.terms[0].value
}

// Const returns the value of a constant.
func (v *Value) Const() (int64, bool) { return v.k, v.op == Sum && v.terms[0].value == nil }

// Addend returns the constant part of the value.
func (v *Value) Addend() int64 { return v.sum().k }

// Minus returns v-w if that is a constant.
func (v *Value) Minus(w *Value) (int64, bool) {
	a, b := v.sum(), w.sum()
	return a.k - b.k, a.terms == b.terms
}

// Demangled recognises a word that was rotated right by some bits and then combined with a guard by exclusive or.
func (v *Value) Demangled() (word *Value, bits int64, guard *Value, ok bool) {
	made := func(v *Value, how int64) bool { return v.op == Mixed && v.at != 0 && v.k == how }
	if !made(v, exclusiveOr) || !made(v.terms[0].value, rotateRight) {
		return nil, 0, nil, false
	}
	rotated := v.terms[0].value
	bits, ok = rotated.terms[1].value.Const()
	return rotated.terms[0].value, bits, v.terms[1].value, ok
}

// Origins yields v and everything it was computed from, nearest first along each
// operand. It does not go on from a Load to its address.
func (v *Value) Origins() iter.Seq[*Value] {
	return func(yield func(*Value) bool) {
		seen := map[*Value]bool{}
		var visit func(*Value) bool
		visit = func(v *Value) bool {
			if v == nil || seen[v] {
				return true
			}
			seen[v] = true
			if !yield(v) {
				return false
			}
			operands := v.inputs
			if v.op == Sum || v.op == Mixed {
				operands = []*Value{v.terms[0].value, v.terms[1].value, v.terms[2].value}
			}
			for _, operand := range operands {
				if !visit(operand) {
					return false
				}
			}
			return true
		}
		visit(v)
	}
}

func (v *Value) sum() linear {
	if v.op == Sum {
		return v.linear
	}
	return linear{terms: [3]term{{v, 1}}}
}

// plus returns a + b*times, unless that has too many terms. Terms stay ordered by id.
func (a linear) plus(b linear, times int64) (linear, bool) {
	out := linear{k: a.k + b.k*times}
	for i, j, n := 0, 0, 0; ; {
		var x, y term
		if i < len(a.terms) {
			x = a.terms[i]
		}
		if j < len(b.terms) {
			y = term{b.terms[j].value, b.terms[j].times * times}
		}
		switch {
		case x.value == nil && y.value == nil:
			return out, true
		case x.value == y.value:
			x.times += y.times
			i, j = i+1, j+1
		case x.value == nil || y.value != nil && y.value.id < x.value.id:
			x = y
			j++
		default:
			i++
		}
		if x.times == 0 {
			continue
		}
		if n == len(out.terms) {
			return out, false
		}
		out.terms[n] = x
		n++
	}
}

func (f *Function) intern(n node) *Value {
	v := f.values[n]
	if v == nil {
		v = &Value{node: n, id: len(f.values)}
		f.values[n] = v
	}
	return v
}

func (f *Function) total(l linear) *Value {
	if f.code.word == 4 {
		l.k = int64(int32(l.k))
	}
	if l.k == 0 && l.terms[0].times == 1 && l.terms[1].value == nil {
		return l.terms[0].value
	}
	return f.intern(node{op: Sum, linear: l})
}

func (f *Function) derived(op Op, at uint64, k int64, a, b *Value) *Value {
	return f.intern(node{op, at, linear{k, [3]term{{value: a}, {value: b}}}})
}

// Const returns a constant.
func (f *Function) Const(k int64) *Value { return f.total(linear{k: k}) }

// Plus returns v+k.
func (f *Function) Plus(v *Value, k int64) *Value {
	if k == 0 {
		return v
	}
	l := v.sum()
	l.k += k
	return f.total(l)
}

// Index returns a + b*times.
func (f *Function) Index(a, b *Value, times int64) *Value {
	if l, ok := a.sum().plus(b.sum(), times); ok {
		return f.total(l)
	}
	return f.derived(Mixed, 0, times, a, b)
}

// Word returns the word at v+offset as it is when a probe fires.
func (f *Function) Word(v *Value, offset int64) *Value {
	return f.derived(Load, 0, 0, f.Plus(v, offset), nil)
}

// ThreadPointer returns the thread pointer.
func (f *Function) ThreadPointer() *Value { return f.intern(node{op: ThreadPointer}) }

// Pointer returns the run-time address of an address in the file.
func (f *Function) Pointer(addr uint64) *Value { return f.Plus(f.bias, int64(addr)) }

// Address is the inverse of Pointer.
func (f *Function) Address(v *Value) (uint64, bool) {
	k, ok := v.Minus(f.bias)
	addr := uint64(k)
	if f.code.word == 4 {
		addr = uint64(uint32(k))
	}
	return addr, ok && addr > f.code.lo && addr < f.code.hi
}

// First returns what v is in the first round of every loop.
func (f *Function) First(v *Value) *Value {
	switch v.op {
	case Merge:
		// A block's first predecessor comes before it, so this ends.
		return f.First(v.inputs[0])
	case Sum:
		first := f.Const(v.k)
		for _, t := range v.terms {
			if t.value != nil {
				first = f.Index(first, f.First(t.value), t.times)
			}
		}
		return first
	default:
		return v
	}
}
