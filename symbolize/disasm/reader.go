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
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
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
	// changes has a bit for each register that the function may write.
	changes uint32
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
	machine   machine
	functions map[uint64]*Function
	reading   map[uint64]bool
	spent     int
}

// machine is the seam to an instruction set.
type machine interface {
	// enter gives the registers their values on entry to a function.
	enter(s *state)
	// step applies the instruction at pc to s, apart from its transfer of control.
	step(f *flow, s *state, pc uint64) step
	// arguments returns what a call passes. A tail call has a return address on its stack.
	arguments(f *flow, s *state, tail bool) Arguments
	// slot returns the GOT entry through which the stub at addr jumps, if it is one.
	slot(f *flow, s *state, addr uint64) (uint64, bool)
	// callBefore decodes the call that returns to ret, with the registers that are known.
	callBefore(f *flow, s *state, ret uint64) (pc uint64, call step, ok bool)
	// alike reports whether two pieces of code differ in their addresses only.
	alike(a, b []byte) bool
	// jumpsInto returns the addresses of what look like jumps from code, which is at base, into a range.
	jumpsInto(code []byte, base, start, end uint64) []uint64
	// mentions returns the places in code, which is at base, that look like an operand for one of the targets.
	mentions(code []byte, base uint64, targets []uint64) []uint64
}

// NewReader returns a reader of a program's code.
func NewReader(a *arch.Arch, program Program) *Reader {
	return &Reader{
		program: program, arch: a, machine: newX86(a),
		functions: map[uint64]*Function{}, reading: map[uint64]bool{},
	}
}

// Spent returns the number of instructions read so far.
func (r *Reader) Spent() int { return r.spent }

// Function reads the function at entry, and about budget instructions of those that it calls.
func (r *Reader) Function(entry uint64, budget int) *Function {
	if fn := r.functions[entry]; fn != nil && (!fn.partial || budget < 4*fn.cost) {
		return fn
	}
	f := r.newFlow(entry, budget)
	f.run()
	fn := f.summary()
	r.functions[entry] = fn
	return fn
}

// CallBefore decodes the call that returns to ret, without reading its function.
// regs, which may be nil, are taken for the registers at the call.
func (r *Reader) CallBefore(ret uint64, regs *arch.Regs) (Call, bool) {
	f, s := r.newFlow(ret, 0), new(state)
	for reg := range s.regs {
		if regs == nil {
			break
		}
		if n, ok := regs.Get(arch.Reg(reg)); ok {
			s.regs[reg] = Number(n)
		}
	}
	pc, st, ok := r.machine.callBefore(f, s, ret)
	if !ok {
		return Call{}, false
	}
	call := f.resolve(s, pc, st)
	// The registers may point into the heap, where a number that the code holds is otherwise taken for no address.
	if !call.Target.Known() && st.through != 0 {
		call.Target = Number(st.through).deref()
	}
	return call, true
}

// Same reports whether two functions have the same instructions and make the same calls.
func (r *Reader) Same(a, b uint64) bool {
	code := func(entry uint64) []byte {
		_, end, ok := r.program.Extent(entry)
		if !ok {
			return nil
		}
		return r.program.Code(entry, int(end-entry))
	}
	return r.machine.alike(code(a), code(b)) && slices.EqualFunc(r.Function(a, 0).Calls, r.Function(b, 0).Calls, func(x, y Call) bool {
		return x.Symbol == y.Symbol || x.Symbol == "" || y.Symbol == ""
	})
}

// Parents returns the functions in the range from lo to hi that seem to jump into the code
// around pc. Compilers move unlikely code to a part of its own, whose parent is among them.
func (r *Reader) Parents(pc, lo, hi uint64) []uint64 {
	start, end, ok := r.program.Extent(pc)
	if !ok {
		return nil
	}
	var parents []uint64
	for _, jump := range r.machine.jumpsInto(r.program.Code(lo, int(hi-lo)), lo, start, end) {
		if entry, _, ok := r.program.Extent(jump); ok && entry != start && (len(parents) == 0 || parents[len(parents)-1] != entry) {
			parents = append(parents, entry)
		}
	}
	return parents
}

// Mentions returns the places in code, which is at base, that look like a reference to one of the
// targets. It decodes nothing, so it is fast, and each place has to be confirmed by reading its function.
func (r *Reader) Mentions(code []byte, base uint64, targets []uint64) []uint64 {
	if len(targets) == 0 {
		return nil
	}
	return r.machine.mentions(code, base, targets)
}
