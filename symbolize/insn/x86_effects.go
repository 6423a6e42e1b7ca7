package insn

import (
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// The numbers by which instructions know the registers that some of them imply.
const ax, cx, dx, bx, si, di, r11 = 0, 1, 2, 3, 6, 7, 11

// x86Arithmetic has the instructions of the form "first = first op second" that are more than a Mix.
var x86Arithmetic = map[x86asm.Op]Op{
	x86asm.ADD: Add, x86asm.SUB: Subtract, x86asm.XOR: Xor, x86asm.AND: Mask, x86asm.OR: Mask,
	x86asm.SHL: ShiftLeft, x86asm.ROR: RotateRight,
}

// x86Implied has the registers that an instruction writes without naming them.
var x86Implied = map[x86asm.Op]struct{ results, spoiled []int }{
	x86asm.CDQ: {results: []int{dx}}, x86asm.CQO: {results: []int{dx}},
	x86asm.DIV: {results: []int{ax, dx}}, x86asm.IDIV: {results: []int{ax, dx}},
	x86asm.INT: {results: []int{ax}}, x86asm.SYSCALL: {[]int{ax}, []int{cx, r11}},
	x86asm.CPUID: {[]int{ax}, []int{bx, cx, dx}}, x86asm.RDTSC: {[]int{ax}, []int{dx}},
	x86asm.CWDE: {spoiled: []int{ax}}, x86asm.LAHF: {spoiled: []int{ax}}, x86asm.XGETBV: {spoiled: []int{ax, dx}},
	x86asm.CMPXCHG8B: {spoiled: []int{ax, dx}}, x86asm.CMPXCHG16B: {spoiled: []int{ax, dx}},
}

func (in *Inst) add(e Effect) { in.Effects = append(in.Effects, e) }

// effects lists what an instruction does that does not transfer control. The commonest cases come first.
func (in *x86Inst) effects() {
	first, second := in.operand(0), in.operand(1)
	same := in.raw.Args[0] == in.raw.Args[1]
	switch op := in.raw.Op; op {
	case x86asm.MOV, x86asm.MOVSXD:
		in.add(Effect{Op: Move, Dst: first, A: second})
	case x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVBE:
		in.add(Effect{Op: Convert, Dst: first, A: second})
	case x86asm.LEA:
		second.Thread = false
		in.add(Effect{Op: AddressOf, Dst: first, A: second})
	case x86asm.PUSH:
		in.Cheap = first.Class != Memory && first.Class != Constant
		in.push(first)
	case x86asm.POP:
		in.pop(first)
	case x86asm.LEAVE:
		fp := register(in.arch.FP, in.arch.WordSize)
		in.add(Effect{Op: Move, Dst: in.stackPointer(), A: fp})
		in.pop(fp)
	case x86asm.XCHG:
		in.add(Effect{Op: Swap, Dst: first, A: second})
	case x86asm.CMP:
		in.add(Effect{Op: Compare, A: first, B: second, Flags: true})
	case x86asm.TEST, x86asm.BT, x86asm.UCOMISD, x86asm.UCOMISS, x86asm.COMISD, x86asm.COMISS:
		if op == x86asm.TEST && same {
			in.add(Effect{Op: Compare, A: first, B: constant(0), Flags: true})
		} else {
			in.add(Effect{Op: Examine, A: first, B: second, Flags: true})
		}
	case x86asm.INC:
		in.add(Effect{Op: Add, Dst: first, A: first, B: constant(1), Flags: true})
	case x86asm.DEC:
		in.add(Effect{Op: Subtract, Dst: first, A: first, B: constant(1), Flags: true})
	case x86asm.XADD:
		in.add(Effect{Op: Atomic, Dst: first, A: second, B: second, Flags: true})
	case x86asm.CMPXCHG:
		in.add(Effect{Op: Atomic, Dst: first, A: second, B: in.general(ax), Flags: true})
	case x86asm.CDQE, x86asm.PAUSE:
	default:
		in.effectsByFamily(first, second, same)
		in.impliedEffects()
	}
}

// effectsByFamily deals with the hundreds of other instructions, of which most write their first operand.
func (in *x86Inst) effectsByFamily(first, second Operand, same bool) {
	op := in.raw.Op
	named := func(prefix string) bool { return strings.HasPrefix(op.String(), prefix) }
	arithmetic, modelled := x86Arithmetic[op]
	switch {
	case same && (op == x86asm.XOR || op == x86asm.PXOR || named("XORP")):
		in.add(Effect{Op: Move, Dst: first, A: constant(0), Flags: op == x86asm.XOR})
	case modelled:
		in.add(Effect{Op: arithmetic, Dst: first, A: first, B: second, Flags: true})
	case first.Class == None, op == x86asm.INT:
		in.add(Effect{Op: Touch, Flags: true})
	case named("CMOV"):
		in.add(Effect{Op: Select, Dst: first, A: first, B: second})
	case named("SET"):
		in.add(Effect{Op: FromFlags, Dst: first})
	case named("MOV"), named("STOS"):
		in.add(Effect{Op: Move, Dst: first, A: second})
	case named("FST"), named("FIST"), named("FNST"), named("FXSAVE"):
		in.add(Effect{Op: Produce, Dst: first})
	case named("F"), named("PREFETCH"):
		in.add(Effect{Op: Touch, A: first, Flags: true})
	case op == x86asm.DIV, op == x86asm.IDIV:
		in.add(Effect{Op: Divisor, A: first, Flags: true})
	case op == x86asm.MUL, op == x86asm.IMUL && second.Class == None:
		in.add(Effect{Op: Mix, Dst: in.general(ax), A: in.general(ax), B: first, Flags: true})
		in.add(Effect{Op: Produce, Dst: in.general(dx)})
	default:
		in.add(Effect{Op: Mix, Dst: first, A: first, B: second, Flags: true})
	}
}

func (in *x86Inst) impliedEffects() {
	implied := x86Implied[in.raw.Op]
	// Only the string instructions address memory through es. They move their pointers on, and count down.
	for _, arg := range in.raw.Args[:2] {
		if mem, ok := arg.(x86asm.Mem); ok && mem.Segment == x86asm.ES {
			implied.spoiled = []int{di, cx}
			if in.operand(0).Class == in.operand(1).Class {
				implied.spoiled = []int{di, si, cx}
			}
		}
	}
	for _, number := range implied.results {
		in.add(Effect{Op: Produce, Dst: in.general(number)})
	}
	for _, number := range implied.spoiled {
		if number < len(in.regs) {
			in.add(Effect{Op: Spoil, Dst: in.general(number)})
		}
	}
}

func (x *x86) stackPointer() Operand { return register(x.arch.SP, x.arch.WordSize) }

func (in *x86Inst) push(value Operand) {
	word := in.arch.WordSize
	in.Effects = append(in.Effects,
		Effect{Op: Save, Dst: memory(in.arch.SP, -int64(word), word), A: value},
		Effect{Op: Adjust, Dst: in.stackPointer(), A: constant(-int64(word))})
}

func (in *x86Inst) pop(into Operand) {
	word := in.arch.WordSize
	in.Effects = append(in.Effects,
		Effect{Op: Restore, Dst: into, A: memory(in.arch.SP, 0, word)},
		Effect{Op: Adjust, Dst: in.stackPointer(), A: constant(int64(word))})
}
