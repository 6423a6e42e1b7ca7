package insn

import (
	"math/bits"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// withConstant decodes the arithmetic that has a constant in its word.
func (in *a64Inst) withConstant() {
	dst := in.orZero(rd)
	switch in.bits(25, 23) {
	case 0b000, 0b001: // adr, adrp
		in.Cheap = true
		to := a64General(in.reg(rd), 8)
		if in.isPage() {
			in.put(Effect{Op: Page, Dst: to, A: address(in.page(in.Addr))})
			return
		}
		at := memory(arch.NoReg, int64(in.Addr)+in.distance(), 0)
		at.Relative = true
		in.put(Effect{Op: AddressOf, Dst: to, A: at})
	case 0b010:
		in.sum(in.orSP(rn), constant(in.bits(21, 10)<<(12*in.bits(22, 22))), true)
	case 0b100:
		if in.bits(30, 29) != a64AndSetsFlags {
			dst = in.orSP(rd)
		}
		in.logic(dst, constant(in.bitmask()))
	case 0b101:
		in.wideMove()
	case 0b110:
		in.bitfield()
	case 0b111: // extr
		if in.reg(rn) == in.reg(rm) {
			in.put(Effect{Op: RotateRight, Dst: dst, A: in.orZero(rn), B: constant(in.bits(15, 10))})
		} else {
			in.put(Effect{Op: Mix, Dst: dst, A: in.orZero(rn), B: in.orZero(rm)})
		}
	default:
		in.put(Effect{Op: Mix, Dst: in.orSP(rd), A: in.orSP(rn)})
	}
}

func (w a64Word) isPage() bool { return w.is(0x9f000000, 0x90000000) }

func (w a64Word) distance() int64 { return w.signed(23, 5)<<2 | w.bits(30, 29) }

// page returns the result of the adrp at addr. Its pages have 4 KiB, whatever the kernel's have.
func (w a64Word) page(addr uint64) uint64 { return addr&^0xfff + uint64(w.distance()<<12) }

// sum decodes add and sub, and cmn and cmp, which are the same with no result.
func (in *a64Inst) sum(a, b Operand, mayBeSP bool) {
	subtracts, flags := in.has(30), in.has(29)
	dst := in.orZero(rd)
	if mayBeSP && !flags {
		dst = in.orSP(rd)
	}
	switch {
	case dst.Class == Constant && flags && subtracts:
		in.add(Effect{Op: Compare, A: a, B: b, Flags: true})
	case dst.Class == Constant && flags && b.Class == Constant:
		in.add(Effect{Op: Compare, A: a, B: constant(-b.Value), Flags: true})
	case subtracts:
		in.put(Effect{Op: Subtract, Dst: dst, A: a, B: b, Flags: flags})
	case in.mayMakeAddress(dst, a) && b.Class == Constant:
		in.add(Effect{Op: AddressOf, Dst: dst, A: memory(a.Reg, b.Value, 0)})
	default:
		in.put(Effect{Op: Add, Dst: dst, A: a, B: b, Flags: flags})
	}
}

// mayMakeAddress reports an addition that does the work of x86's lea, as the second half of a pair with adrp does.
func (in *a64Inst) mayMakeAddress(dst, base Operand) bool {
	plain := in.bits(31, 29) == 0b100
	return plain && base.Class == Register && dst.Class == Register && dst.Reg != arch.XSP
}

// The kinds of logical instruction, in bits 30 and 29.
const a64Or, a64Xor, a64AndSetsFlags = 1, 2, 3

func (in *a64Inst) logic(dst, b Operand) {
	switch kind, a := in.bits(30, 29), in.orZero(rn); {
	case kind == a64Or && a.Class == Constant:
		in.put(Effect{Op: Move, Dst: dst, A: b})
	case kind == a64Xor:
		in.put(Effect{Op: Xor, Dst: dst, A: a, B: b})
	default:
		in.put(Effect{Op: Mask, Dst: dst, A: a, B: b, Flags: kind == a64AndSetsFlags})
	}
}

// bitmask expands the constant of a logical instruction: a run of ones, rotated in an element that is then repeated.
func (w a64Word) bitmask() int64 {
	size := uint64(1) << max(bits.Len64(uint64(w.bits(22, 22)<<6|^w.bits(15, 10)&0x3f))-1, 0)
	ones, rotation := uint64(w.bits(15, 10))%size+1, uint64(w.bits(21, 16))%size
	run := uint64(1)<<ones - 1
	for ; size < 64; size *= 2 {
		run |= run << size
	}
	return w.fitted(int64(bits.RotateLeft64(run, -int(rotation))))
}

// fitted extends the sign of a 32-bit constant, as a comparison with a negative number needs.
func (w a64Word) fitted(n int64) int64 {
	if w.width() == 4 {
		return int64(int32(n))
	}
	return n
}

func (in *a64Inst) wideMove() {
	const inverted, keeping = 0, 3
	dst, n := in.orZero(rd), in.bits(20, 5)<<(16*in.bits(22, 21))
	switch in.bits(30, 29) {
	case inverted:
		in.put(Effect{Op: Move, Dst: dst, A: constant(in.fitted(^n))})
	case keeping:
		in.put(Effect{Op: Mask, Dst: dst, A: dst, B: constant(n)})
	default:
		in.put(Effect{Op: Move, Dst: dst, A: constant(in.fitted(n))})
	}
}

// bitfield decodes the moves of a field, which are also the shifts by a constant and the extensions.
func (in *a64Inst) bitfield() {
	const inserts, intBits = 1, 32
	dst, src := in.orZero(rd), in.orZero(rn)
	rotation, top := in.bits(21, 16), in.bits(15, 10)
	keepsInt := top >= intBits-1 || top+1 == rotation
	switch {
	case in.bits(30, 29) == inserts:
		in.put(Effect{Op: Mix, Dst: dst, A: dst, B: src})
	case rotation == 0 && keepsInt:
		in.put(Effect{Op: Move, Dst: dst, A: src})
	case rotation == 0:
		in.put(Effect{Op: Convert, Dst: dst, A: src})
	case top < rotation && keepsInt:
		in.put(Effect{Op: ShiftLeft, Dst: dst, A: src, B: constant(8*int64(in.width()) - rotation)})
	default:
		in.put(Effect{Op: Mix, Dst: dst, A: src, B: constant(rotation)})
	}
}

// withRegisters decodes the arithmetic on registers alone.
func (in *a64Inst) withRegisters() {
	dst, a, b := in.orZero(rd), in.orZero(rn), in.orZero(rm)
	switch {
	case in.is(0x1f20fc00, 0x0a000000): // Its second operand is neither shifted nor inverted.
		in.logic(dst, b)
	case in.is(0x1f000000, 0x0a000000):
		in.put(Effect{Op: Mix, Dst: dst, A: a, B: b, Flags: in.bits(30, 29) == a64AndSetsFlags})
	case in.is(0x1f200000, 0x0b000000):
		in.scaledSum(a, b, in.bits(15, 10), in.bits(23, 22) == 0)
	case in.is(0x1f200000, 0x0b200000): // The second operand is extended, from an int or from less.
		in.scaledSum(in.orSP(rn), b, in.bits(12, 10), in.has(14))
	case in.is(0x1fe00000, 0x1a400000): // ccmp
		if in.has(11) {
			b = constant(in.bits(20, 16))
		}
		in.add(Effect{Op: Examine, A: a, B: b, Flags: true})
	case in.is(0x1fe00000, 0x1a800000) && a.Class == Constant && b.Class == Constant: // cset
		in.put(Effect{Op: FromFlags, Dst: dst})
	case in.is(0x1fe00000, 0x1a800000):
		in.put(Effect{Op: Select, Dst: dst, A: a, B: b})
	case in.is(0x5fe00000, 0x5ac00000): // It has one source.
		in.put(Effect{Op: Mix, Dst: dst, A: a})
	case in.is(0x1f000000, 0x1b000000) && in.reg(ra) != arch.XSP: // A product is added to what may be a pointer.
		in.put(Effect{Op: Mix, Dst: dst, A: in.orZero(ra), B: a})
	default:
		in.put(Effect{Op: Mix, Dst: dst, A: a, B: b, Flags: in.has(29)})
	}
}

// scaledSum decodes a sum whose second operand is shifted. Whole says that this is a multiplication, and no more.
func (in *a64Inst) scaledSum(a, b Operand, shift int64, whole bool) {
	const maxShift = 7
	extended, flags := in.has(21), in.has(29)
	dst := in.orZero(rd)
	if extended && !flags {
		dst = in.orSP(rd)
	}
	switch {
	case whole && shift == 0:
		in.sum(a, b, extended)
	case whole && shift <= maxShift && in.mayMakeAddress(dst, a) && b.Class == Register:
		at := memory(a.Reg, 0, 0)
		at.Index, at.Scale = b.Reg, 1<<shift
		in.add(Effect{Op: AddressOf, Dst: dst, A: at})
	default:
		in.put(Effect{Op: Mix, Dst: dst, A: a, B: b, Flags: flags})
	}
}

// floating decodes the work on vector registers, of which it keeps what reaches a general register, and zeros.
func (in *a64Inst) floating() {
	dst := vector(int(in.reg(rd)))
	conversion := in.is(0x5f20fc00, 0x1e200000) || in.is(0x5f200000, 0x1e000000)
	fromGeneral := in.bits(18, 17) == 0b01 || in.bits(18, 16) == 0b111
	switch {
	case in.is(0x9fff0fe0, 0x0f000400) && (!in.has(29) || in.bits(15, 12) == 0b1110): // movi of 0
		in.add(Effect{Op: Move, Dst: dst, A: constant(0)})
	case conversion && fromGeneral:
		in.add(Effect{Op: Convert, Dst: dst, A: in.orZero(rn)})
	case conversion, in.is(0xbfe0ec00, 0x0e002c00): // The second is smov and umov.
		in.put(Effect{Op: Produce, Dst: a64General(in.reg(rd), 8)})
	case in.is(0x5f203c00, 0x1e202000), in.is(0x5f200c00, 0x1e200400): // fcmp, fccmp
		in.add(Effect{Op: Examine, A: vector(int(in.reg(rn))), B: vector(int(in.reg(rm))), Flags: true})
	default:
		in.add(Effect{Op: Produce, Dst: dst})
	}
}

// scalable decodes SVE, as far as its counts of elements and its lengths of vectors reach general registers.
func (in *a64Inst) scalable() {
	switch {
	case in.is(0xffa0f800, 0x04205000): // addvl, addpl
		in.add(Effect{Op: Produce, Dst: register(in.reg(rd), 8)})
	case in.is(0xff20e000, 0x0420e000), in.is(0xfffff800, 0x04bf5000), in.is(0xff30c000, 0x25208000):
		in.put(Effect{Op: Produce, Dst: a64General(in.reg(rd), 8)})
	default:
		in.add(Effect{Op: Touch, Flags: true})
	}
}
