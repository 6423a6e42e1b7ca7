package symbolize

import (
	"cmp"
	"strings"
)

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
func (b *Binary) Frames(addr uint64) (frames []Frame) {
	for _, f := range b.dwarf().Frames(addr) {
		frames = append(frames, Frame{Demangle(f.Function), f.File, f.Line})
	}
	name := b.Name(addr)
	if frames == nil {
		if name == "" {
			return nil
		}
		file, line := b.goTable().line(addr)
		return []Frame{{name, file, line}}
	}
	// The symbol has the public name, and agrees with a stripped build's.
	outermost := &frames[len(frames)-1]
	outermost.Function = cmp.Or(name, outermost.Function)
	return frames
}

// Variable returns the variable that contains addr. Its extent comes from a
// symbol; its name, type and declaration come from DWARF where there is any.
func (b *Binary) Variable(addr uint64) (Variable, bool) { return b.variable(b.objects(), addr) }

// TLSVariable is Variable for an offset in the thread-local block.
func (b *Binary) TLSVariable(offset uint64) (Variable, bool) {
	return b.variable(b.tlsObjects(), offset)
}

// VariableSymbol is Variable from symbols alone, so without a type or a declaration.
func (b *Binary) VariableSymbol(addr uint64) (Variable, bool) {
	s, ok := b.objects().containing(addr)
	return Variable{Name: Demangle(s.Name), Addr: s.Addr, Size: s.Size}, ok
}

func (b *Binary) variable(symbols symbolIndex, addr uint64) (Variable, bool) {
	s, ok := symbols.containing(addr)
	if !ok {
		return Variable{}, false
	}
	v := Variable{Name: Demangle(s.Name), Addr: s.Addr, Size: s.Size}
	// Guards, virtual tables and the like are in no source, and a search that fails reads every unit.
	if strings.HasPrefix(s.Name, "_ZG") || strings.HasPrefix(s.Name, "_ZT") || s.Name == "__dso_handle" {
		return v, true
	}
	if d, ok := b.dwarf().Variable(s.Addr, s.Kind == TLS); ok {
		v.Name, v.Type, v.File, v.Line = cmp.Or(d.Name, v.Name), d.Type, d.File, d.Line
	}
	if s.Kind == TLS {
		// Rust's thread_local! keeps the value in a static nested within the name that was declared.
		for _, nested := range []string{"::{constant#", "::{{constant}}", "::{K#", "::__getit::"} {
			v.Name, _, _ = strings.Cut(v.Name, nested)
		}
	}
	return v, true
}
