// Package disasm reads machine code to tell what a function calls, and which data
// it reads, writes, frees or takes the address of. It is internal to ortrace and
// may change in any release.
//
// A function is run on symbolic values. Each register and stack slot holds a
// [Value], which says where the word came from: a constant, an argument or a
// thread-local block, and the loads made since. A call applies the summary of the
// function called, so that data is seen through accessors and through the spills
// of unoptimised code. Where paths meet, the better known value wins. The result
// is thus what the code may do, and no proof that it did.
//
// All addresses are run-time addresses.
package disasm

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// Program is the code and the linkage of a process.
type Program interface {
	// Code returns up to n bytes of executable memory.
	Code(addr uint64, n int) []byte
	// Extent returns the bounds of the function, or of the part of one, that contains addr.
	Extent(addr uint64) (start, end uint64, ok bool)
	// Mapped reports whether addr is in a module, which tells an address from a number.
	Mapped(addr uint64) bool
	// Slot returns the content of the GOT entry at addr, with the symbol that it is for. An
	// entry of any TLS model gives the variable's address.
	Slot(addr uint64) (value Value, symbol string, ok bool)
	// Symbol returns the unmangled or mangled name of the function at addr, if it has one, and
	// whether its code is worth reading. That of libc is not.
	Symbol(addr uint64) (name string, read bool)
}

// Function is what a function does, with the functions that it calls.
type Function struct {
	Entry uint64
	// Refs has each access once, the nearest first.
	Refs []Ref
	// Calls are the function's own calls and tail calls.
	Calls  []Call
	Result Value
	// Pops is the number of bytes of arguments that the function pops as it returns.
	Pops int
	// Returns is false for a function that surely never returns.
	Returns bool
	// Indirect reports a call through a pointer, by the function or one that it calls, whose effect is not in Refs.
	Indirect bool
	// Drift is how far the stack pointer is from where it should be at a return, given that the functions
	// which were not read pop nothing. Unsure reports that this cannot be told, as with a frame pointer.
	Drift  int
	Unsure bool

	// stores are writes to the objects that the arguments point to, as by a constructor.
	stores []store
	// changes has the registers that the function may write.
	changes arch.RegSet
	// cost is the number of instructions read. If partial, the budget ran out.
	cost    int
	partial bool
}

// Does returns what the function does with the word at addr, and whether it frees what that points to.
func (fn *Function) Does(addr uint64) Access {
	var all Access
	for _, ref := range fn.Refs {
		switch root, ok := ref.Data.Root().Exact(); {
		case !ok || root != addr:
		case ref.Data.Loads == 0:
			all |= ref.Access
		default:
			all |= ref.Access & Free
		}
	}
	return all
}

// CallsDirectly reports whether the function itself calls the one at entry.
func (fn *Function) CallsDirectly(entry uint64) bool {
	return slices.ContainsFunc(fn.Calls, func(c Call) bool { return c.Target == Number(entry) })
}

type store struct{ at, value Value }

// Call is a call or a tail call.
type Call struct {
	// PC is the instruction, and Next the one after it.
	PC, Next uint64
	// Target is a constant, unless the call is through a pointer.
	Target Value
	// Symbol is the name of the target, and Slot the GOT entry that it was read from. Either may be zero.
	Symbol string
	Slot   uint64
	Tail   bool
}

// The bounds on reading one function.
const (
	maxInstructions = 20_000
	maxDepth        = 16
	maxRefs         = 256
	// defaultExtent is how far a function without symbols or unwind entry is taken to reach.
	defaultExtent = 4096
)

// Reader reads the functions of one program, and remembers them. It is not safe for concurrent use.
type Reader struct {
	program   Program
	arch      *arch.Arch
	decoder   insn.Decoder
	code      insn.Code
	functions map[uint64]*Function
	// active has the functions that are being read.
	active map[uint64]bool
	spent  int
}

// NewReader returns a reader of a program's code.
func NewReader(a *arch.Arch, program Program) *Reader {
	return &Reader{
		program: program, arch: a, decoder: insn.For(a), code: program.Code,
		functions: map[uint64]*Function{}, active: map[uint64]bool{},
	}
}

// Spent returns the number of instructions read so far.
func (r *Reader) Spent() int { return r.spent }

// Function reads the function at entry, and about budget instructions of those that it calls.
func (r *Reader) Function(entry uint64, budget int) *Function {
	// A reading that ran out of budget is done again only with a much larger one.
	if fn := r.functions[entry]; fn != nil && (!fn.partial || budget < 4*fn.cost) {
		return fn
	}
	f := r.newReading(entry, budget)
	f.run()
	r.functions[entry] = f.summary()
	return r.functions[entry]
}

// CallBefore decodes the call that returns to ret, without reading its function.
// regs, which may be nil, are taken for the registers at the call.
func (r *Reader) CallBefore(ret uint64, regs *arch.Regs) (Call, bool) {
	in, ok := r.decoder.CallBefore(r.code, ret)
	if !ok {
		return Call{}, false
	}
	m := r.newReading(ret, 0).realMachine(cmp.Or(regs, &arch.Regs{}), 0)
	m.in = &in
	call := m.resolve()
	// The registers may point into the heap, where a number that the code holds is otherwise taken for no address.
	if _, through := m.destination(); through != 0 && !call.Target.Known() {
		call.Target = Number(through).deref()
	}
	return call, true
}

// Same reports whether two functions have the same instructions and make the same calls.
func (r *Reader) Same(a, b uint64) bool {
	sameCallee := func(x, y Call) bool { return x.Symbol == y.Symbol || x.Symbol == "" || y.Symbol == "" }
	return r.alike(a, b) && slices.EqualFunc(r.Function(a, 0).Calls, r.Function(b, 0).Calls, sameCallee)
}

// alike reports whether two functions differ in their addresses only.
func (r *Reader) alike(a, b uint64) bool {
	_, endA, _ := r.program.Extent(a)
	_, endB, _ := r.program.Extent(b)
	same := func(x, y insn.Operand) bool {
		// In a 32-bit program the addresses of data are among the large constants.
		mayBeAddress := func(o insn.Operand) bool {
			return o.Relative || r.arch.WordSize == 4 && max(r.arch.Signed(o.Value), -r.arch.Signed(o.Value)) >= 256
		}
		return x == y || mayBeAddress(x) && mayBeAddress(y)
	}
	sameEffect := func(x, y insn.Effect) bool { return same(x.Dst, y.Dst) && same(x.A, y.A) && same(x.B, y.B) }
	for a < endA && b < endB {
		x, y := r.decoder.Decode(r.code, a), r.decoder.Decode(r.code, b)
		if x.Kind == insn.Invalid || y.Kind == insn.Invalid {
			return x.Kind == y.Kind
		}
		sameOperands := same(x.To, y.To) && x.Pops == y.Pops && slices.EqualFunc(x.Effects, y.Effects, sameEffect)
		if x.Opcode != y.Opcode || !sameOperands {
			return false
		}
		a, b = x.Next, y.Next
	}
	return a >= endA && b >= endB
}

// Parents returns the functions in the range from lo to hi that seem to jump into the code
// around pc. Compilers move unlikely code to a part of its own, whose parent is among them.
func (r *Reader) Parents(pc, lo, hi uint64) []uint64 {
	start, end, ok := r.program.Extent(pc)
	if !ok {
		return nil
	}
	var parents []uint64
	for _, jump := range r.decoder.JumpsInto(r.code(lo, int(hi-lo)), lo, start, end) {
		if entry, _, ok := r.program.Extent(jump); ok && entry != start {
			parents = append(parents, entry)
		}
	}
	return slices.Compact(parents)
}

// Mentions returns the places in code, which is at base, that look like a reference to one of the
// targets. It decodes nothing, so it is fast, and each place has to be confirmed by reading its function.
func (r *Reader) Mentions(code []byte, base uint64, targets []uint64) []uint64 {
	if len(targets) == 0 {
		return nil
	}
	return r.decoder.Mentions(code, base, targets)
}
