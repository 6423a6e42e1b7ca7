package insn

import (
	"encoding/binary"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// Every arm64 instruction is one word, in which the registers and the constants have fixed places. They are read from
// there, by the groups of the architecture manual's chapter on encodings. The package arm64asm is of no use for
// that: it hides the offsets of its operands, and lacks the atomics and pointer authentication.

const a64Size = 4

// a64 decodes arm64.
type a64 struct{}

func init() { decoders[arch.ARM64] = a64{} }

// a64Word is an instruction as it is encoded.
type a64Word uint32

// bits returns the field from bit high down to bit low.
func (w a64Word) bits(high, low int) int64 { return int64(w >> low & (1<<(high-low+1) - 1)) }

func (w a64Word) signed(high, low int) int64 { return int64(int32(w<<(31-high)) >> (31 - high + low)) }

func (w a64Word) has(bit int) bool { return w>>bit&1 != 0 }

func (w a64Word) is(mask, pattern a64Word) bool { return w&mask == pattern }

// The places of the registers in a word: the result or the datum, two sources, and a third source or second datum.
const rd, rn, rm, ra = 0, 5, 16, 10

func (w a64Word) reg(at int) arch.Reg { return arch.Reg(w.bits(at+4, at)) }

// a64At returns 0, which is no instruction, where there is no code.
func a64At(code Code, addr uint64) a64Word {
	if text := code(addr, a64Size); len(text) >= a64Size {
		return a64Word(binary.LittleEndian.Uint32(text))
	}
	return 0
}

// a64Inst is an instruction on its way to our form.
type a64Inst struct {
	a64Word
	Inst
}

func (a64) Decode(code Code, addr uint64) Inst {
	text := code(addr, a64Size)
	if len(text) < a64Size || addr%a64Size != 0 {
		return Inst{Addr: addr, Next: addr&^(a64Size-1) + a64Size, Unsafe: true, Pinned: true}
	}
	in := a64Inst{a64Word(binary.LittleEndian.Uint32(text)), Inst{Addr: addr, Next: addr + a64Size, Kind: Plain}}
	in.Opcode = uint16(in.bits(28, 24))
	switch group := in.bits(28, 25); {
	case in.bits(31, 16) == 0: // udf
		in.Kind, in.Unsafe = Trap, true
	case group&0b1110 == 0b1000:
		in.withConstant()
	case group&0b1110 == 0b1010:
		in.control(code)
	case group&0b0101 == 0b0100:
		in.access()
	case group&0b0111 == 0b0101:
		in.withRegisters()
	case group&0b0111 == 0b0111:
		in.floating()
	case group == 0b0010:
		in.scalable()
	}
	if a64InExclusive(code, addr) {
		in.Unsafe = true
	}
	return in.Inst
}

// a64InExclusive reports an instruction between an exclusive load and its store. A trap there
// fails the store each time.
func a64InExclusive(code Code, addr uint64) bool {
	const reach = 4 * a64Size
	before := code(addr-reach, reach)
	for i := reach - a64Size; i >= 0 && len(before) >= reach; i -= a64Size {
		if w := a64Word(binary.LittleEndian.Uint32(before[i:])); w.is(0x3f800000, 0x08000000) {
			return w.has(22)
		}
	}
	return false
}

// width is the size of the registers that an instruction computes with.
func (w a64Word) width() int {
	if w.has(31) {
		return 8
	}
	return 4
}

// orSP reads a register's field in which 31 stands for the stack pointer, and orZero one in which it stands for 0.
func (w a64Word) orSP(at int) Operand { return register(w.reg(at), w.width()) }

func (w a64Word) orZero(at int) Operand { return a64General(w.reg(at), w.width()) }

func a64General(reg arch.Reg, size int) Operand {
	if reg == arch.XSP {
		return constant(0)
	}
	return register(reg, size)
}

// put adds an effect, less any result that goes to the zero register.
func (in *a64Inst) put(e Effect) {
	switch {
	case e.Dst.Class != Constant:
		in.add(e)
	case e.Flags:
		in.add(Effect{Op: Examine, A: e.A, B: e.B, Flags: true})
	case e.A.Class == Memory:
		in.add(Effect{Op: Touch, A: e.A})
	}
}

func (in *a64Inst) relative(words int64) uint64 { return in.Addr + uint64(words*a64Size) }

func (in *a64Inst) goTo(kind Kind, words int64) {
	in.Kind, in.Target, in.Cheap = kind, in.relative(words), true
	in.To = address(in.Target)
}

func (in *a64Inst) control(code Code) {
	const equal, unequal, always = 0, 1, 14
	switch {
	case in.is(0xfc000000, 0x14000000):
		in.goTo(Jump, in.signed(25, 0))
	case in.is(0xfc000000, 0x94000000):
		in.goTo(Call, in.signed(25, 0))
	case in.is(0x7e000000, 0x34000000): // cbz, cbnz
		in.goTo(Branch, in.signed(23, 5))
		in.add(Effect{Op: Compare, A: in.orZero(rd), B: constant(0), Flags: true})
		in.IfEqual, in.IfUnequal = !in.has(24), in.has(24)
	case in.is(0x7e000000, 0x36000000): // tbz, tbnz
		in.goTo(Branch, in.signed(18, 5))
		bit := in.bits(31, 31)<<5 | in.bits(23, 19)
		in.add(Effect{Op: Examine, A: in.orZero(rd), B: constant(1 << bit), Flags: true})
	case in.is(0xff000000, 0x54000000) && in.bits(3, 0) >= always:
		in.goTo(Jump, in.signed(23, 5))
	case in.is(0xff000000, 0x54000000):
		in.goTo(Branch, in.signed(23, 5))
		in.IfEqual, in.IfUnequal = in.bits(3, 0) == equal, in.bits(3, 0) == unequal
	case in.is(0xffe0001f, 0xd4000001): // svc
		in.Kind, in.Unsafe = Syscall, true
		in.add(Effect{Op: Produce, Dst: register(arch.ARM64.Result, 8)})
	case in.is(0xff000000, 0xd4000000): // brk, hlt
		in.Kind, in.Unsafe = Trap, true
	case in.is(0xffc00000, 0xd5000000):
		in.system()
	case in.is(0xfe800000, 0xd6000000):
		in.throughRegister(code)
	default:
		in.Kind, in.Unsafe, in.Pinned = Invalid, true, true
	}
}

func (in *a64Inst) system() {
	const nop, threadPointer = 0xd503201f, 0xd53bd040
	switch {
	case in.a64Word == nop, in.isLandingPad():
		in.Kind = Padding
	case in.is(0xffffff1f, 0xd503231f): // These sign the return address, or check it.
		in.add(Effect{Op: Spoil, Dst: register(arch.X30, 8)})
	case in.is(0xffffffe0, threadPointer):
		pointer := memory(arch.NoReg, 0, 0)
		pointer.Thread = true
		in.put(Effect{Op: AddressOf, Dst: in.orZero(rd), A: pointer})
	case in.has(21): // Any other system register is read.
		in.Unsafe = true
		in.put(Effect{Op: Produce, Dst: in.orZero(rd)})
	default: // The kernel will not step over some of the hints, nor over a write to a system register.
		in.Unsafe = true
		in.add(Effect{Op: Touch, Flags: true})
	}
}

// isLandingPad recognises bti.
func (w a64Word) isLandingPad() bool { return w.is(0xffffff3f, 0xd503241f) }

func (in *a64Inst) throughRegister(code Code) {
	to := in.reg(rn)
	// The kernel emulates all but those that check a signature. Older ones get "blr x30" wrong.
	signed := in.has(11)
	in.Cheap, in.Unsafe = !signed, signed
	switch in.bits(22, 21) {
	case 0:
		in.Kind, in.To = Jump, in.orZero(rn)
		in.Switch = a64AddsCase(code, in.Addr, to)
		// These two are kept for PLT entries and tail calls.
		in.Linkage = !in.Switch && (to == arch.X16 || to == arch.X17)
	case 1:
		in.Kind, in.To = Call, in.orZero(rn)
		in.Unsafe, in.Pinned = signed || to == arch.X30, signed
	default:
		in.Kind = Return
	}
	if in.To.Class == Constant {
		in.Kind, in.To, in.Unsafe = Trap, Operand{}, true
	}
}

// a64AddsCase reports whether a register is a sum of two others, as when a switch adds an entry
// of its table to a label.
func a64AddsCase(code Code, addr uint64, reg arch.Reg) bool {
	const reach = 4
	for back := uint64(1); back <= reach; back++ {
		if w := a64At(code, addr-back*a64Size); w.reg(rd) == reg {
			return w.is(0xff000000, 0x8b000000)
		}
	}
	return false
}
