package disasm

import (
	"strings"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/arch/x86/x86asm"
)

// instruction is one instruction being applied to a state.
type instruction struct {
	m *x86
	f *flow
	s *state
	x86asm.Inst
	next uint64
}

func (m *x86) step(f *flow, s *state, pc uint64) step {
	inst := m.decode(f.program.Code(pc, maxInstructionSize))
	if inst.Len == 0 {
		return step{}
	}
	in := instruction{m, f, s, inst, pc + uint64(inst.Len)}
	if in.Op == x86asm.NOP || in.Op == x86asm.XCHG && in.Args[0] == in.Args[1] {
		return step{size: in.Len, transfer: padding}
	}
	st := step{size: in.Len}
	for _, arg := range in.Args[:2] {
		if mem, ok := arg.(x86asm.Mem); ok && in.Op != x86asm.LEA {
			st.operands[btoi(st.operands[0].Base != junk)] = in.address(mem)
		}
	}
	switch in.Op {
	case x86asm.CALL:
		if in.takesPC() {
			return st
		}
		return in.transfer(calls)
	case x86asm.JMP:
		return in.transfer(jumps)
	case x86asm.RET:
		pops, _ := in.Args[0].(x86asm.Imm)
		st.transfer, st.pops = returns, int(pops)
	case x86asm.UD2, x86asm.UD1, x86asm.HLT, x86asm.INT:
		if in.Args[0] != x86asm.Imm(0x80) {
			st.transfer = stops
		}
	case x86asm.DIV, x86asm.IDIV:
		st.operands[1] = in.read(in.Args[0])
		in.set(m.regs[0], unknown)
		in.set(m.regs[2], unknown)
	default:
		if _, relative := in.Args[0].(x86asm.Rel); relative {
			return in.transfer(branches)
		}
		in.apply()
	}
	return st
}

func (in *instruction) transfer(kind transfer) step {
	st := step{size: in.Len, transfer: kind, target: in.read(in.Args[0])}
	if mem, ok := in.Args[0].(x86asm.Mem); ok {
		st.operands[0] = in.address(mem)
		if at, ok := st.operands[0].Exact(); ok {
			st.through = at
		}
	}
	return st
}

// takesPC applies the calls by which i386 code learns its own address: to the next
// instruction, or to a thunk that is "mov (%esp), reg; ret".
func (in *instruction) takesPC() bool {
	rel, ok := in.Args[0].(x86asm.Rel)
	if !ok || in.m.bits != 32 {
		return false
	}
	if rel == 0 {
		in.push(Number(in.next))
		return true
	}
	b := in.f.program.Code(uint64(uint32(in.next+uint64(rel))), 4)
	if len(b) < 4 || b[0] != 0x8b || b[1]&0xc7 != 4 || b[2] != 0x24 || b[3] != 0xc3 || b[1]>>3 == 4 {
		return false
	}
	in.set(in.m.regs[b[1]>>3], Number(in.next))
	return true
}

// apply carries out an instruction that does not transfer control.
func (in *instruction) apply() {
	f, s, a := in.f, in.s, in.m.arch
	dst, src := in.Args[0], in.Args[1]
	switch in.Op {
	case x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD:
		in.write(dst, in.read(src))
	case x86asm.LEA:
		at := in.address(src.(x86asm.Mem))
		if f.computes(at); at.Loads == 0 && at.Base != Argument {
			f.note(at, Address, 0)
		}
		in.write(dst, at)
	case x86asm.PUSH:
		in.push(in.read(dst))
	case x86asm.POP:
		in.write(dst, in.pop())
	case x86asm.LEAVE:
		in.set(a.SP, s.regs[a.FP])
		in.set(a.FP, in.pop())
	case x86asm.XCHG:
		x, y := in.read(dst), in.read(src)
		in.write(dst, y)
		in.write(src, x)
	case x86asm.CMP, x86asm.TEST, x86asm.BT, x86asm.UCOMISD, x86asm.UCOMISS, x86asm.COMISD, x86asm.COMISS:
		s.flags = [2]Value{in.read(dst), in.read(src)}
		// Only the test of a whole word for NULL is no use of an argument.
		if in.DataSize != in.m.bits || dst != src && s.flags[1] != Number(0) {
			f.computes(s.flags[0])
			f.computes(s.flags[1])
		}
		if _, constant := src.(x86asm.Imm); constant || dst == src {
			if from, ok := s.flags[0].Source(); ok {
				f.note(from, Test, 0)
			}
		}
	case x86asm.ADD:
		in.result(dst, f.sum(in.read(dst), in.read(src)))
	case x86asm.SUB:
		x, y := in.read(dst), in.read(src)
		if n, ok := y.Exact(); ok && f.rank(y) == 2 {
			in.result(dst, f.wrap(x.plus(-f.signed(int64(n)))))
		} else if x.is(ThreadPointer) && y.is(ThreadLocal) {
			in.result(dst, y)
		} else {
			in.result(dst, f.mix(x, y))
		}
	case x86asm.XOR, x86asm.PXOR, x86asm.XORPS, x86asm.XORPD:
		if dst == src {
			in.write(dst, Number(0))
		} else {
			in.result(dst, f.mix(in.read(dst), in.read(src)))
		}
	case x86asm.XADD, x86asm.CMPXCHG:
		old := in.read(dst)
		in.result(dst, old.vague())
		if in.Op == x86asm.XADD {
			in.write(src, old)
		} else {
			in.set(a.Result, old)
		}
	case x86asm.MUL:
		in.set(in.m.regs[0], f.mix(s.regs[in.m.regs[0]], in.read(dst)))
		in.set(in.m.regs[2], unknown)
	case x86asm.CDQ, x86asm.CQO:
		in.set(in.m.regs[2], unknown)
	case x86asm.SYSCALL, x86asm.CPUID, x86asm.RDTSC:
		in.set(a.Result, unknown)
	default:
		in.applyByShape(dst, src)
	}
}

// applyByShape carries out the remaining instructions, which write their first operand.
func (in *instruction) applyByShape(dst, src x86asm.Arg) {
	f, name := in.f, in.Op.String()
	switch {
	case dst == nil:
	case strings.HasPrefix(name, "CMOV"):
		in.write(dst, f.join(in.read(dst), in.read(src)))
	case strings.HasPrefix(name, "SET"):
		in.write(dst, f.mix(in.s.flags[0], in.s.flags[1]))
	case strings.HasPrefix(name, "MOV"), strings.HasPrefix(name, "STOS"):
		in.write(dst, in.read(src))
	case strings.HasPrefix(name, "FST"), strings.HasPrefix(name, "FIST"):
		in.write(dst, unknown)
	case name[0] == 'F', strings.HasPrefix(name, "PREFETCH"), in.Op == x86asm.IMUL && src == nil:
		in.read(dst)
	default:
		in.result(dst, f.mix(in.read(dst), in.read(src)))
	}
}

// result writes the outcome of arithmetic, which also sets the flags.
func (in *instruction) result(dst x86asm.Arg, v Value) {
	in.f.computes(v)
	in.s.flags = [2]Value{v}
	in.write(dst, v)
}

func (in *instruction) push(v Value) {
	sp := &in.s.regs[in.m.arch.SP]
	*sp = sp.plus(-int64(in.m.arch.WordSize))
	in.f.store(in.s, *sp, v, 0)
}

func (in *instruction) pop() Value {
	sp := &in.s.regs[in.m.arch.SP]
	v := in.f.load(in.s, *sp)
	*sp = sp.plus(int64(in.m.arch.WordSize))
	return v
}

// general returns the whole register that r is a part of.
func (m *x86) general(r x86asm.Reg) (arch.Reg, bool) {
	var n x86asm.Reg
	switch {
	case r >= x86asm.AL && r <= x86asm.BL:
		n = r - x86asm.AL
	case r >= x86asm.AH && r <= x86asm.R15B:
		n = r - x86asm.AH
	case r >= x86asm.AX && r <= x86asm.R15:
		n = (r - x86asm.AX) % 16
	default:
		return 0, false
	}
	if int(n) >= len(m.regs) {
		return 0, false
	}
	return m.regs[n], true
}

func (in *instruction) address(mem x86asm.Mem) Value {
	// x86asm leaves a 32-bit displacement unsigned.
	disp := mem.Disp
	if disp == int64(uint32(disp)) {
		disp = int64(int32(disp))
	}
	if mem.Base == x86asm.RIP {
		return Number(in.next + uint64(disp))
	}
	at := Number(0)
	if mem.Segment == x86asm.FS || mem.Segment == x86asm.GS {
		at = Value{Base: ThreadPointer}
	}
	if mem.Base != 0 {
		at = in.f.sum(at, in.read(mem.Base))
	}
	at = in.f.wrap(at.plus(disp))
	if mem.Index == 0 {
		return at
	}
	index := in.read(mem.Index)
	in.f.computes(index)
	if n, exact := index.Exact(); exact && in.f.concrete {
		return in.f.wrap(at.plus(int64(n) * int64(mem.Scale)))
	}
	if mem.Scale == 1 {
		return in.f.sum(at, index)
	}
	if in.f.rank(at) <= 2 {
		return in.f.mix(at, index)
	}
	return at.vague()
}

func (in *instruction) read(arg x86asm.Arg) Value {
	switch arg := arg.(type) {
	case x86asm.Reg:
		if reg, ok := in.m.general(arg); ok {
			return in.s.regs[reg]
		}
		if arg >= x86asm.X0 && arg <= x86asm.X15 && in.s.zero&(1<<(arg-x86asm.X0)) != 0 {
			return Number(0)
		}
	case x86asm.Imm:
		return in.f.wrap(Number(uint64(arg)))
	case x86asm.Rel:
		return in.f.wrap(Number(in.next + uint64(arg)))
	case x86asm.Mem:
		at := in.address(arg)
		v := in.f.load(in.s, at)
		if v.Loads > 0 {
			in.f.note(at, Read, 0)
		} else if !at.is(Stack) {
			in.f.note(v, Address, 0)
		}
		return v
	}
	return unknown
}

func (in *instruction) write(arg x86asm.Arg, v Value) {
	switch arg := arg.(type) {
	case x86asm.Reg:
		if reg, ok := in.m.general(arg); ok {
			in.set(reg, v)
		} else if arg >= x86asm.X0 && arg <= x86asm.X15 {
			in.f.computes(v)
			bit := uint32(1) << (arg - x86asm.X0)
			if in.s.zero &^= bit; v == Number(0) {
				in.s.zero |= bit
			}
		}
	case x86asm.Mem:
		in.f.store(in.s, in.address(arg), v, 0)
	}
}

func (in *instruction) set(reg arch.Reg, v Value) {
	// Aligning the stack, or alloca, starts a frame at an unknown distance from the first.
	if reg == in.m.arch.SP && !v.is(Stack) {
		v = Value{Base: Stack, ID: uint32(in.next) | 1}
	}
	if reg == in.m.arch.SP && in.Op != x86asm.ADD && in.Op != x86asm.SUB {
		in.f.fn.Unsure = true
	}
	in.s.regs[reg] = v
	in.s.fresh |= 1 << reg
	in.f.fn.changes |= 1 << reg
}
