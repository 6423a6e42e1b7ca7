package trace

import (
	"slices"
	"strings"
)

// Module is one mapping of an ELF file into a process. A library that is loaded
// twice is two modules; a forked child shares its parent's. Within one trace,
// the same module is always the same pointer.
type Module struct {
	Path    string
	BuildID string
	// Start and End bound the mapping. Bias is a run-time address minus its address in the file.
	Start, End, Bias uint64
	// Main marks the program's executable.
	Main bool
	// System marks libc, the loader, the C++ runtime, sanitizer runtimes and the vDSO,
	// whose frames are seldom the ones that a reader wants.
	System bool
	// Needed names the libraries that the module is linked against, one on each line.
	Needed string
	// Interpreter marks a file that is an interpreter, such as Python, and nothing else.
	Interpreter bool
}

// Frame is a position in source code. Any field may be empty.
type Frame struct {
	Function string
	File     string
	Line     int
}

// Location is a code address, resolved against the modules of its moment. An
// address in an unloaded library keeps that library's names.
type Location struct {
	// Module is nil for an address in no known file, such as JIT code.
	Module *Module
	// Addr is the run-time address: in a stack's outer frames, the return address.
	Addr uint64
	// Entry is the run-time address of the enclosing function, or 0 if unknown.
	Entry uint64
	// Frames has the innermost inlined function first. It is empty without symbols.
	Frames []Frame
	// Guessed marks a frame found by scanning the stack, which may be stale.
	Guessed bool
	// Signal marks the frame that the kernel makes for a signal. The location before it
	// in a stack is the handler, and the one after it is the code that was interrupted.
	Signal bool
	// Interpreted marks a frame of an interpreter whose Frames are the calls of the interpreted program
	// that it is running, innermost first. Addr is 0 if the native frame itself was not reached.
	Interpreted bool
	// Returns marks a return address, whose Frames are those of the call before it.
	Returns bool
}

// Stack is a call stack, innermost call first.
type Stack struct {
	Locations []*Location
	// Complete reports that unwinding reached the start of the thread.
	Complete bool
}

// Variable is a global, static or thread-local variable. Without symbols only
// Module, Addr and TLS are set.
type Variable struct {
	Module *Module
	Name   string
	Type   string
	File   string
	Line   int
	// Addr is the variable's run-time address or, with TLS, its offset in the module's TLS block.
	Addr, Size uint64
	TLS        bool
	// Maker is, for a variable without a name, the exported function of its module that built it, if that is known.
	Maker string
}

// Pointer is a data address with the variable that contains it.
type Pointer struct {
	Addr uint64
	// Variable is nil for the heap, a stack, or a value that is no address.
	Variable *Variable
}

// Needs reports whether the module is linked against the library of this name.
func (m *Module) Needs(library string) bool {
	return slices.Contains(strings.Split(m.Needed, "\n"), library)
}

// Programs may compare modules, so no field may be a slice or a map.
var _ map[Module]bool
