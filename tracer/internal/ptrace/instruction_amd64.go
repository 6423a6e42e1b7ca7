package ptrace

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"golang.org/x/arch/x86/x86asm"
)

const (
	int3           = 0xcc
	jmpRel32       = 0xe9
	maxInstruction = 15
)

// way is how a thread gets past an instruction.
type way uint8

const (
	// inPlace is for what the decoder does not know.
	inPlace way = iota
	// displace runs a copy, which suits all that does not depend on its own address.
	displace
	skip
	branch
	call
	// refuse marks a trap or a system call, which may never come back.
	refuse
)

// instruction is what a breakpoint covers.
type instruction struct {
	x86asm.Inst
	text []byte
	way  way
}

func decode(text []byte, a *arch.Arch) *instruction {
	// The decoder does not know endbr64 and endbr32.
	if bytes.HasPrefix(text, []byte{0xf3, 0x0f, 0x1e}) && len(text) > 3 && text[3]&^1 == 0xfa {
		return &instruction{text: text[:4], way: skip}
	}
	inst, err := x86asm.Decode(text, a.WordSize*8)
	// Its lengths cannot be trusted after a VEX or EVEX prefix.
	if err != nil || inst.Op == 0 || slices.ContainsFunc(inst.Prefix[:], func(p x86asm.Prefix) bool { return p.IsVEX() || p&0xff == 0x62 }) {
		return &instruction{}
	}
	in := &instruction{Inst: inst, text: text[:inst.Len], way: displace}
	_, relative := inst.Args[0].(x86asm.Rel)
	switch op := inst.Op; {
	case op == x86asm.INT || op == x86asm.ICEBP || op == x86asm.SYSCALL || op == x86asm.SYSENTER:
		in.way = refuse
	case op == x86asm.NOP:
		in.way = skip
	case op == x86asm.LCALL || (op == x86asm.CALL || relative) && inst.DataSize == 16:
		in.way = inPlace
	case op == x86asm.CALL:
		in.way = call
	case relative && conditions[op] != nil:
		in.way = branch
	case relative:
		in.way = inPlace
	}
	return in
}

// flags is the processor's flags register.
type flags uint64

func (f flags) carry() bool    { return f&(1<<0) != 0 }
func (f flags) parity() bool   { return f&(1<<2) != 0 }
func (f flags) zero() bool     { return f&(1<<6) != 0 }
func (f flags) sign() bool     { return f&(1<<7) != 0 }
func (f flags) overflow() bool { return f&(1<<11) != 0 }
func (f flags) less() bool     { return f.sign() != f.overflow() }

var conditions = map[x86asm.Op]func(flags) bool{
	x86asm.JMP: func(flags) bool { return true },
	x86asm.JO:  flags.overflow,
	x86asm.JNO: func(f flags) bool { return !f.overflow() },
	x86asm.JB:  flags.carry,
	x86asm.JAE: func(f flags) bool { return !f.carry() },
	x86asm.JE:  flags.zero,
	x86asm.JNE: func(f flags) bool { return !f.zero() },
	x86asm.JBE: func(f flags) bool { return f.carry() || f.zero() },
	x86asm.JA:  func(f flags) bool { return !f.carry() && !f.zero() },
	x86asm.JS:  flags.sign,
	x86asm.JNS: func(f flags) bool { return !f.sign() },
	x86asm.JP:  flags.parity,
	x86asm.JNP: func(f flags) bool { return !f.parity() },
	x86asm.JL:  flags.less,
	x86asm.JGE: func(f flags) bool { return !f.less() },
	x86asm.JLE: func(f flags) bool { return f.less() || f.zero() },
	x86asm.JG:  func(f flags) bool { return !f.less() && !f.zero() },
}

// emulate does what the instruction at addr would, and reports whether it could.
// A call that would fault is left to the processor, so that it faults as untraced.
func (in *instruction) emulate(t *thread, addr uint64) bool {
	regs, next := t.Regs(), addr+uint64(len(in.text))
	switch in.way {
	case skip:
		regs.Rip = next
	case branch:
		if regs.Rip = next; conditions[in.Op](flags(regs.Eflags)) {
			regs.Rip, _ = in.target(t, next)
		}
	case call:
		const userLimit = 1 << 47
		target, ok := in.target(t, next)
		size := uint64(regs.Arch().WordSize)
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], next)
		if !ok || target >= userLimit || t.hasShadowStack() || !t.Store(word[:size], regs.Word(regs.Rsp-size)) {
			return false
		}
		regs.Rip, regs.Rsp = target, regs.Word(regs.Rsp-size)
	default:
		return false
	}
	return true
}

// hasShadowStack is asked once for each program, at a call, when libc has long made its choice.
func (t *thread) hasShadowStack() bool {
	p := t.process()
	if p.shadowStack == nil {
		p.shadowStack = new(t.ShadowStack())
	}
	return *p.shadowStack
}

func (in *instruction) target(t *thread, next uint64) (uint64, bool) {
	regs := t.Regs()
	switch arg := in.Args[0].(type) {
	case x86asm.Rel:
		return regs.Word(next + uint64(arg)), true
	case x86asm.Reg:
		return register(regs, arg, next)
	case x86asm.Mem:
		base, baseOK := register(regs, arg.Base, next)
		index, indexOK := register(regs, arg.Index, next)
		// The decoder does not extend the sign of a 32-bit displacement.
		addr := base + index*uint64(arg.Scale) + uint64(int32(arg.Disp))
		switch arg.Segment {
		case x86asm.FS:
			addr += regs.Fs_base
		case x86asm.GS:
			addr += regs.Gs_base
		}
		var word [8]byte
		ok := baseOK && indexOK && in.AddrSize == in.Mode && t.Load(word[:regs.Arch().WordSize], regs.Word(addr))
		return binary.LittleEndian.Uint64(word[:]), ok
	}
	return 0, false
}

func register(r *tracee.Regs, reg x86asm.Reg, next uint64) (uint64, bool) {
	values := [...]uint64{r.Rax, r.Rcx, r.Rdx, r.Rbx, r.Rsp, r.Rbp, r.Rsi, r.Rdi, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15}
	switch {
	case reg == 0:
		return 0, true
	case reg == x86asm.RIP:
		return next, true
	case reg >= x86asm.RAX && reg <= x86asm.R15:
		return values[reg-x86asm.RAX], true
	case reg >= x86asm.EAX && reg <= x86asm.EDI:
		return uint64(uint32(values[reg-x86asm.EAX])), true
	}
	return 0, false
}

// moved returns the instruction as it must be at another address, followed by a
// jump to what follows the original. It fails if the distance is too great.
func (in *instruction) moved(from, to uint64) ([]byte, bool) {
	const jumpLength = 5
	text, distance := slices.Clone(in.text), int64(from-to)
	fits := func(v int64) bool { return in.Mode == 32 || v == int64(int32(v)) }
	if in.PCRel == 4 {
		field := text[in.PCRelOff:]
		offset := int64(int32(binary.LittleEndian.Uint32(field))) + distance
		if !fits(offset) {
			return nil, false
		}
		binary.LittleEndian.PutUint32(field, uint32(offset))
	}
	if fits(distance - jumpLength) {
		return binary.LittleEndian.AppendUint32(append(text, jmpRel32), uint32(distance-jumpLength)), true
	}
	// jmp *0(%rip), and the address.
	return binary.LittleEndian.AppendUint64(append(text, 0xff, 0x25, 0, 0, 0, 0), from+uint64(len(in.text))), true
}
