// Package arch is the seam between ortrace and a processor: its registers and
// their roles. It is internal to ortrace and may change in any release.
package arch

// Reg is a register, by its DWARF number on the architecture in question.
type Reg uint8

// MaxRegs bounds the DWARF numbers of the registers that ortrace tracks.
const MaxRegs = 17

// The registers of x86-64.
const (
	RAX Reg = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
)

// The registers of i386.
const (
	EAX Reg = iota
	ECX
	EDX
	EBX
	ESP
	EBP
	ESI
	EDI
	EIP
)

// Arch describes one instruction set with its System V calling convention.
type Arch struct {
	Name     string
	WordSize int
	PC       Reg
	SP       Reg
	FP       Reg
	// Result holds a function's integer result.
	Result Reg
	// Args carry the first integer arguments. The rest go on the stack.
	Args []Reg
	// CalleeSaved keep their values across a call.
	CalleeSaved []Reg
	// RegNames is indexed by Reg.
	RegNames []string
}

// The architectures whose programs ortrace traces.
var (
	AMD64 = &Arch{
		Name: "amd64", WordSize: 8, PC: RIP, SP: RSP, FP: RBP, Result: RAX,
		Args:        []Reg{RDI, RSI, RDX, RCX, R8, R9},
		CalleeSaved: []Reg{RBX, RBP, R12, R13, R14, R15},
		RegNames: []string{
			"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
			"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
		},
	}
	I386 = &Arch{
		Name: "i386", WordSize: 4, PC: EIP, SP: ESP, FP: EBP, Result: EAX,
		CalleeSaved: []Reg{EBX, EBP, ESI, EDI},
		RegNames:    []string{"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"},
	}
)

// Regs is a set of register values, each of which may be unknown.
type Regs struct {
	values [MaxRegs]uint64
	known  uint32
}

// Get returns the value of reg and whether it is known.
func (r *Regs) Get(reg Reg) (uint64, bool) {
	if reg >= MaxRegs || r.known&(1<<reg) == 0 {
		return 0, false
	}
	return r.values[reg], true
}

// Set records the value of reg. Registers that ortrace does not track are ignored.
func (r *Regs) Set(reg Reg, value uint64) {
	if reg < MaxRegs {
		r.values[reg] = value
		r.known |= 1 << reg
	}
}
