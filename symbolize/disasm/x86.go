package disasm

import (
	"encoding/binary"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/arch/x86/x86asm"
)

const maxInstructionSize = 15

// x86 is the machine for x86-64 and i386.
type x86 struct {
	arch *arch.Arch
	bits int
	// regs maps the processor's numbering to DWARF's.
	regs []arch.Reg
}

func newX86(a *arch.Arch) *x86 {
	if a.WordSize == 4 {
		return &x86{a, 32, []arch.Reg{arch.EAX, arch.ECX, arch.EDX, arch.EBX, arch.ESP, arch.EBP, arch.ESI, arch.EDI}}
	}
	return &x86{a, 64, []arch.Reg{
		arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI,
		arch.R8, arch.R9, arch.R10, arch.R11, arch.R12, arch.R13, arch.R14, arch.R15,
	}}
}

// privateArguments are the registers in which compilers pass arguments to an i386 function that is not exported.
var privateArguments = []arch.Reg{arch.EAX, arch.EDX, arch.ECX}

func (m *x86) enter(s *state) {
	s.regs[m.arch.SP] = Value{Base: Stack}
	for i, reg := range m.arch.Args {
		s.regs[reg] = Value{Base: Argument, ID: uint32(i)}
	}
	if m.bits == 32 {
		for i, reg := range privateArguments {
			s.regs[reg] = Value{Base: Argument, ID: uint32(6 + i)}
		}
	}
}

func (m *x86) arguments(f *flow, s *state, tail bool) (args Arguments) {
	for i, reg := range m.arch.Args {
		args[i] = s.regs[reg]
	}
	if m.bits == 64 {
		return args
	}
	sp := s.regs[m.arch.SP]
	for i := range 6 {
		if at := sp.plus(int64(4 * i)); tail {
			args[i] = f.load(s, at.plus(4))
		} else if sl := s.slot(at); sl != nil && at.is(Stack) {
			args[i] = sl.value
		}
	}
	for i, reg := range privateArguments {
		args[6+i] = s.regs[reg]
	}
	return args
}

func (m *x86) slot(f *flow, s *state, addr uint64) (uint64, bool) {
	inst := m.decode(f.program.Code(addr, maxInstructionSize))
	if inst.Op == x86asm.NOP && inst.Len == 4 {
		addr += 4
		inst = m.decode(f.program.Code(addr, maxInstructionSize))
	}
	mem, ok := inst.Args[0].(x86asm.Mem)
	if !ok || inst.Op != x86asm.JMP {
		return 0, false
	}
	slot, ok := (&instruction{m, f, s, inst, addr + uint64(inst.Len)}).address(mem).Exact()
	if ok {
		_, _, ok = f.program.Slot(slot)
	}
	return slot, ok
}

func (m *x86) callBefore(f *flow, s *state, ret uint64) (uint64, step, bool) {
	// The tail of one call can read as another, so the commonest and the least ambiguous forms come first.
	for _, size := range []uint64{5, 6, 7, 3, 4, 2} {
		inst := m.decode(f.program.Code(ret-size, int(size)))
		if inst.Op != x86asm.CALL || inst.Len != int(size) {
			continue
		}
		st := (&instruction{m, f, s, inst, ret}).transfer(calls)
		if _, direct := inst.Args[0].(x86asm.Rel); !direct || len(f.program.Code(uint64(st.target.Offset), 1)) > 0 {
			return ret - size, st, true
		}
	}
	return 0, step{}, false
}

func (m *x86) alike(a, b []byte) bool {
	// On i386 the addresses of data are among the large constants.
	small := func(n int64) bool { return m.bits == 64 || int64(int32(n)) > -256 && int64(int32(n)) < 256 }
	shape := func(arg x86asm.Arg) x86asm.Arg {
		switch arg := arg.(type) {
		case x86asm.Rel:
			return nil
		case x86asm.Imm:
			if !small(int64(arg)) {
				return nil
			}
		case x86asm.Mem:
			if arg.Base == x86asm.RIP || !small(arg.Disp) {
				return nil
			}
		}
		return arg
	}
	for len(a) > 0 && len(b) > 0 {
		x, y := m.decode(a), m.decode(b)
		if x.Len == 0 || y.Len == 0 {
			return x.Len == y.Len
		}
		if x.Op != y.Op || shape(x.Args[0]) != shape(y.Args[0]) || shape(x.Args[1]) != shape(y.Args[1]) {
			return false
		}
		a, b = a[x.Len:], b[y.Len:]
	}
	return len(a) == len(b)
}

func (m *x86) jumpsInto(code []byte, base, start, end uint64) []uint64 {
	var found []uint64
	for i := 1; i+5 <= len(code); i++ {
		if code[i] != 0xe9 && (code[i]&0xf0 != 0x80 || code[i-1] != 0x0f) {
			continue
		}
		to := base + uint64(i+5) + uint64(int32(binary.LittleEndian.Uint32(code[i+1:])))
		if start <= to && to < end {
			found = append(found, base+uint64(i))
		}
	}
	return found
}

// mentions knows absolute addresses and those relative to the next instruction, but not i386's offsets from the GOT.
func (m *x86) mentions(code []byte, base uint64, targets []uint64) []uint64 {
	var found []uint64
	for i := 1; i+4 <= len(code); i++ {
		branch, memory := code[i-1] == 0xe8 || code[i-1] == 0xe9, code[i-1]&0xc7 == 0x05
		operand := binary.LittleEndian.Uint32(code[i:])
		relative := base + uint64(i+4) + uint64(int32(operand))
		for _, target := range targets {
			// An immediate of 1 or 4 bytes may lie between the operand and the next instruction.
			if gap := target - relative; branch && gap == 0 || memory && (gap <= 1 || gap == 4) || uint64(operand) == target {
				found = append(found, base+uint64(i))
				break
			}
		}
	}
	return found
}

// decode returns the instruction at the start of code, with a Len of 0 if there is none.
func (m *x86) decode(code []byte) x86asm.Inst {
	// x86asm does not know endbr64, endbr32 and rdssp, which do nothing that matters here.
	if len(code) >= 4 && code[0] == 0xf3 {
		if code[1] == 0x0f && code[2] == 0x1e {
			return x86asm.Inst{Op: x86asm.NOP, Len: 4}
		}
		if len(code) >= 5 && code[1]&0xf0 == 0x40 && code[2] == 0x0f && code[3] == 0x1e {
			return x86asm.Inst{Op: x86asm.NOP, Len: 5}
		}
	}
	if inst, ok := m.decodeVector(code); ok {
		return inst
	}
	inst, err := x86asm.Decode(code, m.bits)
	if err != nil || inst.Op == 0 {
		return x86asm.Inst{}
	}
	return inst
}

// decodeVector decodes a VEX or EVEX instruction, of which x86asm lacks some and misreads
// the RIP-relative operands of others. All that matters is its length, its memory
// operand and a general register that it writes, so it is returned as a like SSE instruction.
func (m *x86) decodeVector(code []byte) (inst x86asm.Inst, ok bool) {
	var b [maxInstructionSize + 2]byte
	copy(b[:], code)
	var segment x86asm.Reg
	at := 0
	if b[0] == 0x64 || b[0] == 0x65 {
		segment, at = x86asm.FS+x86asm.Reg(b[0]-0x64), 1
	}
	// Outside 64-bit mode these bytes are also LES, LDS and BOUND, which have no register form.
	if m.bits == 32 && b[at+1] < 0xc0 {
		return inst, false
	}
	rxb, table, evex := ^b[at+1]>>5, b[at+1]&7, b[at] == 0x62
	switch b[at] {
	case 0xc5:
		rxb, table, at = rxb&4, 1, at+2
	case 0xc4:
		at += 3
	case 0x62:
		at += 4
	default:
		return inst, false
	}
	if m.bits == 32 {
		rxb = 0
	}
	// The byte before the opcode, or before EVEX's last, has the implied prefix and the extra register.
	opcode, modrm, extra := b[at], b[at+1], b[at-1]
	if evex {
		extra = b[at-2]
	}
	if table == 1 && opcode == 0x77 {
		return x86asm.Inst{Op: x86asm.EMMS, Len: at + 1}, at < len(code) // vzeroupper has no operand.
	}
	at += 2
	general := x86asm.RAX
	if m.bits == 32 {
		general = x86asm.EAX
	}
	reg, rm := x86asm.Reg(modrm>>3&7|rxb&4<<1), x86asm.Reg(modrm&7|rxb&1<<3)
	var operand x86asm.Arg = x86asm.X0 + rm
	if mod := modrm >> 6; mod != 3 {
		mem := x86asm.Mem{Segment: segment, Base: general + rm}
		base := modrm & 7
		if base == 4 {
			sib := b[at]
			base, at = sib&7, at+1
			mem.Base = general + x86asm.Reg(base|rxb&1<<3)
			if index := x86asm.Reg(sib>>3&7 | rxb&2<<2); index != 4 {
				mem.Index, mem.Scale = general+index, 1<<(sib>>6)
			}
		}
		if mod == 0 && base == 5 {
			if mem.Base = 0; modrm&7 == 5 && m.bits == 64 {
				mem.Base = x86asm.RIP
			}
		}
		switch {
		case mod == 1 && evex: // The displacement counts in operands, here taken to be whole vectors.
			mem.Disp, at = int64(int8(b[at]))*(16<<(b[at-3-btoi(modrm&7 == 4)]>>5&3)), at+1
		case mod == 1:
			mem.Disp, at = int64(int8(b[at])), at+1
		case mod == 2 || base == 5:
			mem.Disp, at = int64(int32(binary.LittleEndian.Uint32(b[at:]))), at+4
		}
		operand = mem
	}
	if table == 3 || table == 1 && (opcode&0xfc == 0x70 || opcode == 0xc2 || opcode >= 0xc4 && opcode <= 0xc6) {
		at++
	}
	inst = x86asm.Inst{Op: x86asm.ADDPS, Len: at, Args: x86asm.Args{x86asm.X0 + reg, operand}}
	_, memory := operand.(x86asm.Mem)
	switch {
	case table == 1 && (opcode == 0x57 || opcode == 0xef) && !memory && x86asm.Reg(^extra>>3&15) == rm:
		inst.Op, inst.Args[1] = x86asm.PXOR, inst.Args[0]
	case table == 1 && opcode == 0x7e && extra&3 == 1 && !memory:
		inst.Op, inst.Args = x86asm.MOVD, x86asm.Args{general + rm, x86asm.X0 + reg}
	case table == 1 && (opcode == 0x11 || opcode == 0x13 || opcode == 0x17 || opcode == 0x29 || opcode == 0x2b ||
		opcode == 0x7f || opcode == 0xd6 || opcode == 0xe7 || opcode == 0x7e && extra&3 == 1):
		inst.Op, inst.Args = x86asm.MOVUPS, x86asm.Args{operand, x86asm.X0 + reg}
	case table != 1 && opcode >= 0xf0, table == 1 && (opcode == 0x2c || opcode == 0x2d || opcode == 0x50 || opcode == 0xd7 || opcode == 0x93):
		inst.Op, inst.Args[0] = x86asm.POPCNT, general+reg
		if !memory {
			inst.Args[1] = general + rm
		}
	}
	return inst, at <= len(code)
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}
