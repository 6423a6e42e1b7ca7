// Package insn decodes machine code into one form that is the same for every processor. It is internal to ortrace and
// may change in any release.
//
// An instruction is a list of simple effects, applied in order, and then a transfer of control. x86's push is a Save
// and an Adjust; arm64's "ldp x29, x30, [sp], 16" is two Restores and an Adjust, and its "cbz" a Compare and a Branch.
// The form follows words as they move between registers and memory. Of other work it keeps only the operands.
package insn

import "github.com/ortrace/ortrace/symbolize/arch"

// Kind is what an instruction does to the flow of control.
type Kind uint8

// The kinds of instruction.
const (
	Invalid Kind = iota // could not be decoded
	Plain
	Padding // does nothing at all
	Call    // where the return address goes is the ABI's business, and no effect
	Jump
	Branch // any effect is a comparison of its own, which leaves the flags as they were
	Return
	Syscall
	Trap // stops the program
)

// Inst is a decoded instruction.
type Inst struct {
	Addr, Next uint64
	Effects    []Effect
	// To is where a call, jump or branch leads. Target is that address if it is a constant, and otherwise 0.
	To     Operand
	Target uint64
	Kind   Kind
	// IfEqual and IfUnequal mark a branch that is taken just when the last comparison came out so.
	IfEqual, IfUnequal bool
	// Pops is the number of bytes of arguments that a return takes off the stack.
	Pops uint16
	// Opcode tells operations apart, and has no other meaning.
	Opcode uint16

	// Inert marks a call that only finds out its own address, which its effects say.
	Inert bool
	// Switch marks an indirect jump that may go through a table of cases.
	Switch bool
	// Linkage marks an indirect jump through what may be a GOT entry, which is a tail call.
	Linkage bool

	// Cheap marks what the kernel emulates under a uprobe, at a quarter of the cost of a single step.
	Cheap bool
	// Unsafe marks what a uprobe must not be placed on.
	Unsafe bool
	// Pinned marks what a tracer can neither emulate from this form nor run from a copy.
	Pinned bool
	// RelativeAt is the offset of the bytes that hold a distance from the instruction, or 0 if there are none.
	RelativeAt uint8
}

// Stops reports an instruction after which nothing is known to run.
func (in *Inst) Stops() bool { return in.Kind == Trap || in.Kind == Invalid }

// Calls reports a call that runs another function.
func (in *Inst) Calls() bool { return in.Kind == Call && !in.Inert }

// JumpsDirectly reports a jump or a branch to a constant address.
func (in *Inst) JumpsDirectly() bool { return in.Kind != Call && in.Target != 0 }

// Op is the operation of an effect.
type Op uint8

// The operations.
const (
	Move        Op = iota // Dst = A
	Save                  // a Move of a register to the stack, by the ABI's idiom for keeping it
	Restore               // the Move back
	Convert               // Dst = A, in another width or byte order
	AddressOf             // Dst = the address of A
	Page                  // Dst = A, the first part of an address that a later instruction completes
	Swap                  // Dst and A change places
	Adjust                // the pointer Dst steps by the constant A, as part of an access through it
	Add                   // Dst = A + B
	Subtract              // Dst = A - B
	Xor                   // Dst = A ^ B
	ShiftLeft             // Dst = A << B
	RotateRight           // Dst = A rotated by B
	Mask                  // Dst = A & B, or A | B
	Mix                   // Dst = any other function of A and B
	Select                // Dst = A or B, by the flags
	FromFlags             // Dst = 0 or 1, by the flags
	Atomic                // Dst = a function of Dst and A, and B receives what Dst held
	Compare               // the flags say how A stands to B
	Examine               // the flags say something else of A and B
	Touch                 // A is read, and goes nowhere that is followed
	Divisor               // A is read, and faults if it is 0
	Produce               // Dst = a result that comes from nothing that is followed
	Spoil                 // Dst changes as a by-product, which compilers seldom use
)

// Effect is one thing that an instruction does to registers or memory.
type Effect struct {
	Dst, A, B Operand
	Op        Op
	// Flags says that the effect may change the condition flags.
	Flags bool
}

// Class is what an operand is.
type Class uint8

// The classes of operand.
const (
	None     Class = iota
	Register       // all or part of the general register Reg
	Vector         // the vector register numbered Reg
	Constant       // Value
	Memory         // at Reg + Index*Scale + Value, where Reg may be arch.NoReg and Scale 0
	Other          // such as a floating-point or segment register
)

// Operand is what an effect reads or writes.
type Operand struct {
	Value int64
	// Size is in bytes.
	Size       uint16
	Class      Class
	Reg, Index arch.Reg
	Scale      uint8
	// Relative says that Value is an address in the instruction's own module, and moves with it.
	Relative bool
	// Thread says that the address is counted from the thread pointer.
	Thread bool
}

func constant(n int64) Operand { return Operand{Class: Constant, Value: n} }

func address(addr uint64) Operand {
	return Operand{Class: Constant, Value: int64(addr), Relative: true}
}

func register(reg arch.Reg, size int) Operand {
	return Operand{Class: Register, Reg: reg, Size: uint16(size)}
}

func memory(base arch.Reg, offset int64, size int) Operand {
	return Operand{Class: Memory, Reg: base, Value: offset, Size: uint16(size)}
}

// Code returns up to n bytes of executable memory.
type Code = func(addr uint64, n int) []byte

// Decoder is all that ortrace knows of how one processor encodes its instructions.
type Decoder interface {
	// Decode returns the instruction at addr. Next is beyond addr even if it is Invalid.
	Decode(code Code, addr uint64) Inst
	// CallBefore returns the call that ends at ret, if the bytes there can be one.
	CallBefore(code Code, ret uint64) (Inst, bool)
	// Stub returns the GOT entry through which the PLT entry at addr jumps. A base register in it points to the GOT.
	Stub(code Code, addr uint64) (Operand, bool)
	// StartsThread reports whether ret follows the call that the child's side of clone makes.
	StartsThread(code Code, ret uint64) bool

	// The searches go through a whole module without decoding it. Each place that they return has to be confirmed.

	// JumpsInto returns the places in text, which is at base, that look like a far jump to an address in a range.
	JumpsInto(text []byte, base, start, end uint64) []uint64
	// Mentions returns the places in text, which is at base, that look like a reference to one of the targets.
	Mentions(text []byte, base uint64, targets []uint64) []uint64
	// AddressesOf returns the places in text, which is at base, that look as if they compute an address.
	AddressesOf(text []byte, base, target uint64) []uint64
	// IndexOffset returns the first place in text that looks like an access at an offset from a register, or -1.
	IndexOffset(text []byte, offset uint32) int
}

// decoders is filled by the file of each processor.
var decoders = map[*arch.Arch]Decoder{}

// For returns the decoder of an architecture.
func For(a *arch.Arch) Decoder { return decoders[a] }
