package symbolize

// Frame is a place in the source. Any field may be unknown.
type Frame struct {
	Function, File string
	Line           int
}

// Variable is a variable with static or thread storage.
type Variable struct {
	Name, Type, File string
	Line             int
	// Addr is an offset in the thread-local block for a thread-local variable.
	Addr, Size uint64
}

// Frames returns the source frames of the instruction at addr, the innermost
// inlined one first, or nil when nothing is known. For a return address, pass addr-1.
func (b *Binary) Frames(addr uint64) []Frame {
	if name := b.Name(addr); name != "" {
		return []Frame{{Function: name}}
	}
	return nil
}

// Variable returns the variable that contains addr.
func (b *Binary) Variable(addr uint64) (Variable, bool) {
	s, ok := b.objects().containing(addr)
	return Variable{Name: Demangle(s.Name), Addr: s.Addr, Size: s.Size}, ok
}

// TLSVariable returns the variable that contains an offset in the thread-local block.
func (b *Binary) TLSVariable(offset uint64) (Variable, bool) {
	s, ok := b.tlsObjects().containing(offset)
	return Variable{Name: Demangle(s.Name), Addr: s.Addr, Size: s.Size}, ok
}
