// Package arch describes each processor with its ABI on Linux: the roles of its registers, its system calls, its signal
// frame and its breakpoint. Each family has a file, and other packages ask an [Arch] instead of naming a register.
// It is internal to ortrace and may change in any release.
package arch

import (
	"debug/elf"
	"runtime"
	"slices"
)

// Reg is a register, by its DWARF number on the architecture in question.
type Reg uint8

const (
	// MaxRegs bounds the DWARF numbers of the registers that ortrace tracks.
	MaxRegs = 33
	// NoReg stands for no register.
	NoReg Reg = MaxRegs
)

// RegSet has a bit for each general register.
type RegSet uint32

// AllRegs is the set of every register.
const AllRegs = ^RegSet(0)

// Has reports whether reg is in the set.
func (s RegSet) Has(reg Reg) bool { return s&(1<<reg) != 0 }

// Arch describes one instruction set with its System V ABI.
type Arch struct {
	Name     string
	Machine  elf.Machine
	WordSize int
	// RegNames is indexed by Reg. The general registers come first, and PC is the last.
	RegNames   []string
	PC, SP, FP Reg

	// Link receives the return address of a call. It is NoReg where a call pushes that on the stack.
	Link Reg
	// Args carry the first integer arguments. The rest go on the stack.
	Args []Reg
	// PrivateArgs are the registers that compilers use instead for a function that is not exported.
	PrivateArgs []Reg
	// Result holds a function's integer result.
	Result Reg
	// CalleeSaved keep their values across a call.
	CalleeSaved []Reg
	// AlignsCalls says that the stack pointer is a multiple of 16 at every call, even one within a module.
	AlignsCalls bool
	// UserEnd is above every address that a program has, unless it asks the kernel for more.
	UserEnd uint64
	// SignatureBits are those of a saved return address that may hold a signature, and are no part of it.
	SignatureBits uint64
	// TagBits are those of an address that the processor ignores, so that an allocator may keep a tag in them.
	TagBits uint64
	// GoKeepsFP says that Go code always saves its frame pointer, just below the return address.
	GoKeepsFP bool

	// TLSBelow is variant II of the ELF TLS ABI: the static blocks lie below the thread pointer,
	// which points to a copy of itself. In variant I they lie above it, and libc's descriptor of the thread below.
	TLSBelow bool
	// MangleRotation is by how many bits glibc rotates a function pointer after combining it with its guard.
	MangleRotation int
	// Triplet names the folder in which Debian keeps the libraries.
	Triplet string

	// SyscallArgs carry the arguments of a system call.
	SyscallArgs []Reg
	// Syscalls names the system calls that a thread can be found stopped in, by their numbers.
	Syscalls map[int]string
	// Signal is zero where every signal trampoline has an unwind table.
	Signal SignalFrame
	// Breakpoint is the instruction that a debugger plants.
	Breakpoint []byte
}

// SignalFrame is what the kernel leaves on the stack for a handler. Offsets are from the stack pointer once the
// handler has returned.
type SignalFrame struct {
	// Return is the code of the trampoline that a handler returns to.
	Return []byte
	// Regs are the interrupted registers, a word each from RegsAt on.
	Regs   []Reg
	RegsAt int64
	// TrapAt has the number of the thread's last fatal trap, and AddressAt the address if that was PageFault.
	TrapAt, AddressAt, PageFault uint64
	// Faults are the traps that stand for a crash. There are none where the frame does not tell.
	Faults []uint64
}

var all []*Arch

func register(a *Arch) *Arch {
	all = append(all, a)
	return a
}

// Of returns the architecture of an ELF file, or nil if it is not supported.
func Of(machine elf.Machine, wordSize int) *Arch {
	for _, a := range all {
		if a.Machine == machine && a.WordSize == wordSize {
			return a
		}
	}
	return nil
}

// Host returns the architecture that ortrace itself was built for, or nil if it is not supported.
func Host() *Arch {
	for _, a := range all {
		if a.Name == runtime.GOARCH {
			return a
		}
	}
	return nil
}

// Word cuts a number to the size of a word.
func (a *Arch) Word(n uint64) uint64 { return n & (1<<(8*a.WordSize) - 1) }

// Signed reads the low word of a number as a signed one.
func (a *Arch) Signed(n int64) int64 {
	unused := 64 - 8*a.WordSize
	return n << unused >> unused
}

// Untagged returns a word that looks like a tagged pointer without its tag, and any other word as it is.
// One address then has one value, whoever points to it.
func (a *Arch) Untagged(word uint64) uint64 {
	const lowest = 1 << 16
	if addr := word &^ a.TagBits; lowest <= addr && addr < a.UserEnd {
		return addr
	}
	return word
}

// Preserves reports whether a call leaves a register as it was.
func (a *Arch) Preserves(reg Reg) bool { return reg == a.SP || slices.Contains(a.CalleeSaved, reg) }

// Pushed returns the number of bytes that a call puts on the stack.
func (a *Arch) Pushed() int64 {
	if a.Link != NoReg {
		return 0
	}
	return int64(a.WordSize)
}

// StackArg returns how far above the stack pointer at a call an argument is, for one that Args has no room for.
func (a *Arch) StackArg(i int) int64 { return int64((i - len(a.Args)) * a.WordSize) }

// ProgramTLS returns the offset from the thread pointer of the program's own TLS block.
func (a *Arch) ProgramTLS(size, align uint64) int64 {
	align = max(align, 1)
	if a.TLSBelow {
		return -int64((size + align - 1) / align * align)
	}
	return int64(max(2*uint64(a.WordSize), align))
}

// Regs is a set of register values, each of which may be unknown.
type Regs struct {
	values [MaxRegs]uint64
	known  uint64
}

// Get returns the value of reg and whether it is known.
func (r *Regs) Get(reg Reg) (uint64, bool) {
	if reg >= MaxRegs || r.known&(1<<reg) == 0 {
		return 0, false
	}
	return r.values[reg], true
}

// Untag takes the tags off the pointers among the values.
func (r *Regs) Untag(a *Arch) {
	for reg, value := range r.values {
		r.values[reg] = a.Untagged(value)
	}
}

// Set records the value of reg. Registers that ortrace does not track are ignored.
func (r *Regs) Set(reg Reg, value uint64) {
	if reg < MaxRegs {
		r.values[reg] = value
		r.known |= 1 << reg
	}
}
