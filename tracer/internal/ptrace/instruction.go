package ptrace

import (
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// breakpoint is the instruction that is planted. It may be shorter than the one that it covers.
var breakpoint = arch.Host().Breakpoint

// way is how a thread gets past an instruction.
type way uint8

const (
	// inPlace is for what can be neither emulated nor moved.
	inPlace way = iota
	// displace runs a copy, which suits all that does not depend on its own address.
	displace
	skip
	branch
	call
	// refuse marks a trap or a system call, which may never come back.
	refuse
)

// instruction is what a breakpoint covers, decoded as if it were at address 0.
type instruction struct {
	insn.Inst
	arch *arch.Arch
	text []byte
	way  way
}

func decode(text []byte, a *arch.Arch) *instruction {
	code := func(addr uint64, _ int) []byte { return text[min(addr, uint64(len(text))):] }
	in := &instruction{Inst: insn.For(a).Decode(code, 0), arch: a}
	if in.Kind != insn.Invalid {
		in.text = text[:in.Next]
		in.way = in.chooseWay()
	}
	return in
}

func (in *instruction) chooseWay() way {
	switch {
	case in.Pinned:
		return inPlace
	case in.Kind == insn.Syscall, in.Kind == insn.Trap && !in.merelyFaults():
		return refuse
	case in.Kind == insn.Padding:
		return skip
	case in.Kind == insn.Call:
		return call
	case in.To.Class == insn.Constant:
		return branch
	}
	return displace
}

// hasShadowStack is asked once for each program, at a call, when libc has long made its choice.
func (t *thread) hasShadowStack() bool {
	p := t.process()
	if p.shadowStack == nil {
		p.shadowStack = new(t.ShadowStack())
	}
	return *p.shadowStack
}
