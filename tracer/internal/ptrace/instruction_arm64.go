package ptrace

import (
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
)

const (
	maxInstruction = 4
	// trapAdvance is how far past a breakpoint a thread is when it reports that.
	trapAdvance = 0
)

func (in *instruction) word() uint32 { return binary.LittleEndian.Uint32(in.text) }

// merelyFaults reports a trap that is no more than a fault, which any instruction may have: udf.
func (in *instruction) merelyFaults() bool { return in.word()>>16 == 0 }

// taken reports whether a jump or a branch is taken.
func (in *instruction) taken(regs *tracee.Regs) bool {
	if in.Kind == insn.Jump {
		return true
	}
	if len(in.Effects) == 0 {
		return holds(in.word()&0xf, regs.Pstate)
	}
	// cbz and tbz test a register against a mask, and the same bit negates either.
	test := in.Effects[0]
	value, mask := uint64(0), uint64(1)<<(8*test.A.Size)-1
	if test.A.Class == insn.Register {
		value = regs.Regs[test.A.Reg]
	}
	if test.Op == insn.Examine {
		mask = uint64(test.B.Value)
	}
	return (value&mask == 0) != (in.word()&(1<<24) != 0)
}

// holds tests the flags. The upper three bits of a condition choose one of seven tests, and the lowest negates it.
func holds(condition uint32, state uint64) bool {
	const negative, zero, carry, overflow = 31, 30, 29, 28
	is := func(bit int) bool { return state>>bit&1 != 0 }
	atLeast := is(negative) == is(overflow)
	tests := [...]bool{
		is(zero), is(carry), is(negative), is(overflow), is(carry) && !is(zero), atLeast, atLeast && !is(zero),
	}
	return tests[condition>>1] != (condition&1 != 0)
}

// emulate does what the instruction at addr would, and reports whether it could.
func (in *instruction) emulate(t *thread, addr uint64) bool {
	const page = 4096
	regs, next := t.Regs(), addr+maxInstruction
	target := addr + uint64(in.To.Value)
	if in.To.Class == insn.Register {
		target = regs.Regs[in.To.Reg]
	}
	switch {
	case in.way == skip:
	case in.way == branch:
		if in.taken(regs) {
			next = target
		}
	case in.way == call && !t.hasShadowStack():
		regs.Regs[arch.X30], next = next, target
	case in.way == displace && len(in.Effects) == 1 && in.Effects[0].A.Relative: // adr and adrp
		made := in.Effects[0]
		if made.Op == insn.Page {
			addr &^= page - 1
		}
		regs.Regs[made.Dst.Reg] = addr + uint64(made.A.Value)
	default:
		return false
	}
	regs.Jump(next)
	return true
}

// moved returns the instruction as it must be at another address, followed by a
// jump to what follows the original. It fails if the distance is too great.
func (in *instruction) moved(from, to uint64) ([]byte, bool) {
	const jump, reach = 0x14000000, 1 << 25
	words := int64(from-to) / maxInstruction
	back := jump | uint32(words)&(2*reach-1)
	return binary.LittleEndian.AppendUint32(slices.Clone(in.text), back), -reach <= words && words < reach
}
