package disasm

// rank orders values by how much they say about the data in use. Where two compete, the higher wins.
type rank uint8

const (
	rankJunk rank = iota
	rankUnknown
	rankNumber // a constant that is no address
	rankVague
	rankExact
)

func (f *reading) rank(v Value) rank {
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

func (f *reading) isNumber(v Value) bool     { return v.is(Constant) && f.rank(v) == rankNumber }
func (f *reading) mayBePointer(v Value) bool { return f.rank(v) > rankNumber }

// join returns the value to keep where two paths meet. A number is exact only if both agree on it.
func (f *reading) join(a, b Value) Value {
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

// Plus cuts a constant to the size of a word.
func (m *machine) Plus(v Value, n int64) Value {
	v = v.plus(n)
	if v.Base == Constant {
		v.Offset = int64(m.arch.Word(uint64(v.Offset)))
	}
	return v
}

// sum adds two values, of which at most one is taken to be a pointer.
func (m *machine) sum(a, b Value) Value {
	// The initial-exec and descriptor models add the thread pointer to an offset,
	// which already stands for the variable.
	isVariable := func(v Value) bool { return v.Base == ThreadLocal && v.Loads == 0 }
	switch {
	case a.is(Constant) && b.is(Constant):
		return m.Plus(a, b.Offset)
	case m.isNumber(b), b.is(ThreadPointer) && isVariable(a):
		return a.plus(m.arch.Signed(b.Offset))
	case m.isNumber(a), a.is(ThreadPointer) && isVariable(b):
		return b.plus(m.arch.Signed(a.Offset))
	case b.is(Constant):
		return b.vague()
	}
	return m.mix(a, b)
}

func (m *machine) difference(a, b Value) Value {
	switch {
	case m.isNumber(b):
		return m.Plus(a, -m.arch.Signed(b.Offset))
	case a.is(ThreadPointer) && b.is(ThreadLocal):
		return b
	}
	return m.mix(a, b)
}

// mix returns the result of any other arithmetic on two values.
func (m *machine) mix(a, b Value) Value {
	m.computes(a)
	m.computes(b)
	if m.rank(b) > m.rank(a) {
		a = b
	}
	if !m.mayBePointer(a) {
		return unknown
	}
	return a.vague()
}
