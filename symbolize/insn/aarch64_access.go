package insn

import "github.com/ortrace/ortrace/symbolize/arch"

// access decodes the loads and the stores.
func (in *a64Inst) access() {
	switch {
	case in.is(0x3b000000, 0x18000000):
		in.literal()
	case in.is(0x3a000000, 0x28000000):
		in.pair()
	case in.is(0x3f000000, 0x08000000):
		in.exclusive()
	case in.is(0x3f200c00, 0x38200000):
		in.atomic()
	case in.is(0x3a000000, 0x38000000):
		in.single()
	case in.is(0x3f200c00, 0x19000000): // stlur, ldapur
		in.transfer(in.bits(23, 22) != 0, rd, memory(in.reg(rn), in.signed(20, 12), in.accessSize()))
	case in.is(0xbe000000, 0x0c000000):
		in.structure()
	default: // The tags of memory, and whole copies. They may step each of their registers.
		in.Unsafe = true
		for _, at := range []int{rd, rn} {
			in.put(Effect{Op: Spoil, Dst: a64General(in.reg(at), 8)})
		}
	}
}

func (w a64Word) onVectors() bool { return w.has(26) }

// accessSize is the size of what an instruction with one datum reads or writes.
func (w a64Word) accessSize() int {
	if w.onVectors() && w.has(23) {
		return 16
	}
	return 1 << w.bits(31, 30)
}

// transfer adds the move between memory and the register in one field.
func (in *a64Inst) transfer(loads bool, field int, at Operand) {
	datum := a64General(in.reg(field), max(int(at.Size), 4))
	if in.onVectors() {
		datum = vector(int(in.reg(field)))
	}
	keeps := at.Reg == arch.XSP && at.Size == 8 && datum.Class == Register
	switch {
	case loads && keeps:
		in.add(Effect{Op: Restore, Dst: datum, A: at})
	case loads && at.Size < 4:
		in.put(Effect{Op: Convert, Dst: datum, A: at})
	case loads:
		in.put(Effect{Op: Move, Dst: datum, A: at})
	case keeps:
		in.add(Effect{Op: Save, Dst: at, A: datum})
	default:
		in.add(Effect{Op: Move, Dst: at, A: datum})
	}
}

// The ways in which a load or a store steps its base register: after the access, or before it.
const a64After, a64Before = 1, 3

// stepping returns the operand of an access at an offset, and a function that adds the step of its base, if it has one.
func (in *a64Inst) stepping(way, offset int64, size int) (at Operand, step func()) {
	at = memory(in.reg(rn), offset, size)
	if way == a64After {
		at.Value = 0
	}
	return at, func() {
		if way == a64After || way == a64Before {
			in.add(Effect{Op: Adjust, Dst: register(at.Reg, 8), A: constant(offset)})
		}
	}
}

func (in *a64Inst) single() {
	size := in.accessSize()
	loads := in.has(22) || in.has(23) && !in.onVectors()
	prefetches := size == 8 && in.has(23) && !in.onVectors()
	switch {
	case in.is(0xff200400, 0xf8200400): // It checks the signature of its address.
		in.put(Effect{Op: Produce, Dst: a64General(in.reg(rd), 8)})
	case prefetches:
	case in.has(24):
		in.transfer(loads, rd, memory(in.reg(rn), in.bits(21, 10)*int64(size), size))
	case in.has(21):
		at := memory(in.reg(rn), 0, size)
		if index := in.reg(rm); index != arch.XSP && in.has(12) {
			at.Index, at.Scale = index, uint8(size)
		} else if index != arch.XSP {
			at.Index, at.Scale = index, 1
		}
		in.transfer(loads, rd, at)
	default:
		at, step := in.stepping(in.bits(11, 10), in.signed(20, 12), size)
		in.transfer(loads, rd, at)
		step()
	}
}

func (in *a64Inst) pair() {
	size, loads := in.width(), in.has(22)
	if in.onVectors() {
		size = 4 << in.bits(31, 30)
	}
	first, step := in.stepping(in.bits(24, 23), in.signed(21, 15)*int64(size), size)
	second := first
	second.Value += int64(size)
	// Both addresses come from the base as it was, so a load into that is the last.
	if loads && in.reg(rd) == in.reg(rn) {
		in.transfer(loads, ra, second)
		in.transfer(loads, rd, first)
	} else {
		in.transfer(loads, rd, first)
		in.transfer(loads, ra, second)
	}
	step()
}

func (in *a64Inst) literal() {
	at := memory(arch.NoReg, int64(in.relative(in.signed(23, 5))), 4<<in.bits(31, 30))
	at.Relative, in.Pinned = true, true
	switch {
	case in.onVectors():
		in.Unsafe = true
		in.transfer(true, rd, at)
	case in.bits(31, 30) == 0b11: // a prefetch
		in.Unsafe = true
	default:
		at.Size = 4 << in.bits(30, 30)
		in.transfer(true, rd, at)
	}
}

// exclusive decodes the accesses that are exclusive or ordered, and compare-and-swap. The kernel probes none of them.
func (in *a64Inst) exclusive() {
	in.Unsafe = true
	at, other := memory(in.reg(rn), 0, in.accessSize()), a64General(in.reg(rm), 8)
	ordered, twofold, loads := in.has(23), in.has(21), in.has(22)
	if twofold && (ordered || !in.has(31)) {
		in.add(Effect{Op: Atomic, Dst: at, A: a64General(in.reg(rd), 8), B: other})
		return
	}
	in.transfer(loads, rd, at)
	switch {
	case loads && twofold:
		in.put(Effect{Op: Produce, Dst: a64General(in.reg(ra), 8)})
	case !loads && !ordered: // It says whether it has stored.
		in.put(Effect{Op: Produce, Dst: other})
	}
}

func (in *a64Inst) atomic() {
	const onlyLoads = 0b1100 // ldapr
	at := memory(in.reg(rn), 0, in.accessSize())
	if in.bits(15, 12) == onlyLoads {
		in.transfer(true, rd, at)
	} else {
		in.add(Effect{Op: Atomic, Dst: at, A: a64General(in.reg(rm), 8), B: a64General(in.reg(rd), 8)})
	}
}

// structure decodes ld1, st1 and their kin, by their first register.
func (in *a64Inst) structure() {
	in.transfer(in.has(22), rd, memory(in.reg(rn), 0, 16))
	if steps := in.has(23); steps {
		in.add(Effect{Op: Spoil, Dst: register(in.reg(rn), 8)})
	}
}
