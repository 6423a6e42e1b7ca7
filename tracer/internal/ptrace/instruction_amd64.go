package ptrace

import (
	"encoding/binary"
	"slices"

	"github.com/ortrace/ortrace/symbolize/insn"
)

const (
	jmpRel32       = 0xe9
	maxInstruction = 15
	// trapAdvance is how far past a breakpoint a thread is when it reports that.
	trapAdvance = 1
)

// merelyFaults reports a trap that is no more than a fault, which any instruction may have: hlt and ud2.
func (in *instruction) merelyFaults() bool { return in.text[0] == 0xf4 || in.text[0] == 0x0f }

// taken reports whether a jump or a branch is taken with the given flags register. The low
// four bits of a branch's opcode choose one of eight conditions, and whether to negate it.
func (in *instruction) taken(flags uint64) bool {
	const carry, parity, zero, sign, overflow = 0, 2, 6, 7, 11
	is := func(bit int) bool { return flags>>bit&1 != 0 }
	less := is(sign) != is(overflow)
	conditions := [...]bool{
		is(overflow), is(carry), is(zero), is(carry) || is(zero), is(sign), is(parity), less, less || is(zero),
	}
	opcode := in.text[in.RelativeAt-1]
	return in.Kind == insn.Jump || conditions[opcode>>1&7] != (opcode&1 != 0)
}

// emulate does what the instruction at addr would, and reports whether it could.
// A call that would fault is left to the processor, so that it faults as untraced.
func (in *instruction) emulate(t *thread, addr uint64) bool {
	regs, next := t.Regs(), addr+uint64(len(in.text))
	switch in.way {
	case skip:
		regs.Rip = next
	case branch:
		regs.Rip = next
		if in.taken(regs.Eflags) {
			regs.Rip, _ = in.target(t, addr)
		}
	case call:
		target, ok := in.target(t, addr)
		if !ok || target >= in.arch.UserEnd || t.hasShadowStack() {
			return false
		}
		sp := regs.Word(regs.Rsp - uint64(in.arch.WordSize))
		if !t.Store(binary.LittleEndian.AppendUint64(nil, next)[:in.arch.WordSize], sp) {
			return false
		}
		regs.Rip, regs.Rsp = target, sp
	default:
		return false
	}
	return true
}

// target returns where the instruction at addr leads, unless it would fault in reading that.
func (in *instruction) target(t *thread, addr uint64) (uint64, bool) {
	to, regs := in.To, t.Regs().DWARF()
	value := uint64(to.Value)
	if to.Relative {
		value += addr
	} else {
		base, _ := regs.Get(to.Reg)
		index, _ := regs.Get(to.Index)
		value += base + index*uint64(to.Scale)
	}
	if to.Thread {
		value += t.Regs().TP()
	}
	if to.Class != insn.Memory {
		return in.arch.Word(value), true
	}
	var word [8]byte
	ok := t.Load(word[:in.arch.WordSize], in.arch.Word(value))
	return binary.LittleEndian.Uint64(word[:]), ok
}

// moved returns the instruction as it must be at another address, followed by a
// jump to what follows the original. It fails if the distance is too great.
func (in *instruction) moved(from, to uint64) ([]byte, bool) {
	const jumpLength = 5
	text, distance := slices.Clone(in.text), int64(from-to)
	fits := func(v int64) bool { return in.arch.WordSize == 4 || v == int64(int32(v)) }
	if in.RelativeAt != 0 {
		field := text[in.RelativeAt:]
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
