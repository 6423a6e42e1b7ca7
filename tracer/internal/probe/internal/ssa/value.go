package ssa

import (
	"iter"
	"math"
	"slices"
)

// Op is how a Value came about. It fills a word, so that a node has no padding and is hashed in one go.
type Op uint64

// The origins of a value.
const (
	Sum           Op = iota // a constant plus multiples of other values, none of them a Sum
	Input                   // what a register or a stack argument held at the function's entry
	Bias                    // the load bias
	ThreadPointer           // the thread pointer
	Load                    // a word read from memory
	Mixed                   // computed from up to two values in a way that is not modelled
	Result                  // what a call returned
	Merge                   // one of several values, according to the path taken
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
	// block is where the paths of a Merge meet, and inputs holds its value along each of block.preds.
	block  *block
	inputs []*Value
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
func (v *Value) Const() (int64, bool) { return v.k, v.op == Sum && v.isConst() }

// ResultOf returns the function whose result v is, if it is one.
func (v *Value) ResultOf() (callee uint64, ok bool) { return uint64(v.k), v.op == Result }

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
	return func(yield func(*Value) bool) { v.visit(map[*Value]bool{nil: true}, yield) }
}

func (v *Value) visit(seen map[*Value]bool, yield func(*Value) bool) bool {
	if seen[v] {
		return true
	}
	seen[v] = true
	operands := v.inputs
	if v.op == Sum || v.op == Mixed {
		operands = []*Value{v.terms[0].value, v.terms[1].value, v.terms[2].value}
	}
	return yield(v) && !slices.ContainsFunc(operands, func(operand *Value) bool { return !operand.visit(seen, yield) })
}

func (v *Value) sum() linear {
	if v.op == Sum {
		return v.linear
	}
	return linear{terms: [3]term{{v, 1}}}
}

func (a linear) isConst() bool { return a.terms[0].value == nil }

// plus returns a + b*times, unless that has too many terms. Terms stay ordered by id, so that equal sums look alike.
func (a linear) plus(b linear, times int64) (linear, bool) {
	sum, n := linear{k: a.k + b.k*times}, 0
	for x, y := a.terms[:], b.terms[:]; leading(x) != noTerm || leading(y) != noTerm; {
		var t term
		id := min(leading(x), leading(y))
		if leading(x) == id {
			t, x = x[0], x[1:]
		}
		if leading(y) == id {
			t, y = term{y[0].value, t.times + y[0].times*times}, y[1:]
		}
		if t.times == 0 {
			continue
		}
		if n == len(sum.terms) {
			return sum, false
		}
		sum.terms[n] = t
		n++
	}
	return sum, true
}

const noTerm = math.MaxInt

// leading returns the id of the first of some terms.
func leading(terms []term) int {
	if len(terms) == 0 || terms[0].value == nil {
		return noTerm
	}
	return terms[0].value.id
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
	l.k = f.arch.Signed(l.k)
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
	addr := f.arch.Word(uint64(k))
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
