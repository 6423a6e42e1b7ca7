package flow

import (
	"debug/elf"

	"golang.org/x/arch/x86/x86asm"
)

// x86 is the machine for x86-64 and i386.
type x86 struct{ *Code }

const x86MaxLength = 15

// vectorStore and scramble are operations that stand for whole families of VEX and EVEX instructions.
const (
	vectorStore = x86asm.MOVUPS
	scramble    = x86asm.CRC32
)

func (x *x86) decode(addr uint64) *Instruction {
	in := &Instruction{Addr: addr, Next: addr + 1, Kind: Trap, Unsafe: true}
	text := x.binary.Code(addr, x86MaxLength)
	inst, ok := x.instruction(text)
	if !ok {
		return in
	}
	in.Next, in.Kind, in.Unsafe, in.detail = addr+uint64(inst.Len), Plain, false, &inst
	for _, prefix := range inst.Prefix {
		// The kernel refuses a uprobe on these prefixes, or accepts one that never fires.
		switch prefix & 0xff {
		case x86asm.PrefixLOCK, x86asm.PrefixCS, x86asm.PrefixDS, x86asm.PrefixES, x86asm.PrefixSS:
			in.Unsafe = true
		}
	}
	rel, direct := inst.Args[0].(x86asm.Rel)
	if direct {
		in.Target = in.Next + uint64(int64(rel))
	}
	switch op := inst.Op; {
	case op == x86asm.CALL:
		in.Kind, in.Cheap = Call, direct
		_, thunk := x.thunk(in.Target)
		in.Inert = thunk || in.Target == in.Next
	case op == x86asm.JMP:
		in.Kind, in.Cheap = Jump, direct
		mem, indirect := inst.Args[0].(x86asm.Mem)
		in.table = !direct && (indirect && mem.Index != 0 || !indirect && x.followsAddition(addr))
	case direct:
		in.Kind, in.Cheap = Branch, op != x86asm.XBEGIN
	case op == x86asm.RET:
		in.Kind = Return
	case op == x86asm.HLT || op == x86asm.UD2 || op == x86asm.INT && inst.Args[0] == x86asm.Imm(3):
		in.Kind, in.Unsafe = Trap, true
	case op == x86asm.NOP || idle(&inst):
		in.Kind, in.Cheap = Padding, inst.Len == 1
		// Newer kernels turn a uprobe on a five-byte nop into a call of a page that they add to the
		// process, which overwrites the red zone. Ten bytes is the room for a call that steps over that.
		in.Unsafe = in.Unsafe || x.word == 8 && (inst.Len == 5 || inst.Len == 10)
	case op == x86asm.PUSH:
		_, in.Cheap = inst.Args[0].(x86asm.Reg)
	case op == x86asm.SYSCALL || op == x86asm.INT:
		in.Unsafe = true
	}
	return in
}

// idle recognises the padding of i386 assemblers, such as lea 0(%esi),%esi.
func idle(inst *x86asm.Inst) bool {
	mem, ok := inst.Args[1].(x86asm.Mem)
	if inst.Op == x86asm.LEA {
		return ok && mem.Base == inst.Args[0] && mem.Index == 0 && mem.Disp == 0
	}
	return inst.Op == x86asm.XCHG && inst.Args[0] == inst.Args[1]
}

// followsAddition reports whether the instruction before addr adds two registers,
// as position-independent code does with a jump table's entry.
func (x *x86) followsAddition(addr uint64) bool {
	text := x.binary.Code(addr-2, 2)
	return len(text) == 2 && text[0] == 0x01 && text[1] >= 0xc0
}

// instruction decodes what x86asm does, and what it does not: CET, and most of VEX and EVEX.
func (x *x86) instruction(text []byte) (x86asm.Inst, bool) {
	if len(text) >= 4 && text[0] == 0xf3 {
		n := 1
		if x.word == 8 && text[1]&0xf0 == 0x40 && len(text) > 4 {
			n++
		}
		// endbr and rdssp are in the space of hints, and incssp is a register form of 0f ae /5.
		if text[n] == 0x0f && (text[n+1] == 0x1e && text[n+2] >= 0xc0 || text[n+1] == 0xae && text[n+2]&0xf8 == 0xe8) {
			return x86asm.Inst{Op: x86asm.PAUSE, Len: n + 3}, true
		}
	}
	if len(text) >= 3 && (text[0] == 0xc4 || text[0] == 0xc5 || text[0] == 0x62) && (x.word == 8 || text[1] >= 0xc0) {
		return x.vector(text)
	}
	return x.legacy(text)
}

func (x *x86) legacy(text []byte) (x86asm.Inst, bool) {
	// The decoder is safe only with a whole instruction's worth of bytes.
	var padded [2 * x86MaxLength]byte
	copy(padded[:], text)
	inst, err := x86asm.Decode(padded[:], int(8*x.word))
	return inst, err == nil && inst.Op != 0 && inst.Len <= len(text)
}

// vector decodes a VEX or EVEX instruction for its length and its effect on the general registers.
// Its operands are encoded as those of a mov, so that is what the decoder is shown.
func (x *x86) vector(text []byte) (x86asm.Inst, bool) {
	prefix, table, rex, extra := 2, byte(1), ^text[1]>>5&4, text[1]
	if text[0] != 0xc5 {
		prefix, table, rex, extra = 3, text[1]&7, ^text[1]>>5&7|text[2]>>4&8, text[2]
	}
	if text[0] == 0x62 {
		prefix = 4
	}
	if len(text) <= prefix {
		return x86asm.Inst{}, false
	}
	opcode := text[prefix]
	if table == 1 && opcode == 0x77 {
		return x86asm.Inst{Op: x86asm.PAUSE, Len: prefix + 1}, true // vzeroupper
	}
	head := []byte{0x8b}
	if x.word == 8 {
		head = []byte{0x40 | rex, 0x8b}
	}
	inst, ok := x.legacy(append(head, text[prefix+1:]...))
	inst.Len += prefix + 1 - len(head)
	if table == 3 || table == 1 && (opcode&0xfc == 0x70 || opcode == 0xc2 || opcode >= 0xc4 && opcode <= 0xc6) {
		inst.Len++
	}
	reg, other := inst.Args[0], inst.Args[1]
	_, memory := other.(x86asm.Mem)
	switch code := int(table)<<8 | int(opcode); code {
	case 0x12c, 0x12d, 0x150, 0x193, 0x1c5, 0x1d7, 0x2f2, 0x2f5, 0x2f6, 0x2f7, 0x3f0:
		inst.Op = scramble
	case 0x2f3:
		inst.Op, inst.Args[0] = scramble, x86asm.EAX+x86asm.Reg(^extra>>3&byte(2*x.word-1))
	case 0x17e, 0x314, 0x315, 0x316, 0x317:
		inst.Op, inst.Args = scramble, x86asm.Args{other}
		if code == 0x17e && extra&3 != 1 {
			inst.Op = x86asm.PAUSE
		}
	case 0x111, 0x113, 0x117, 0x129, 0x17f, 0x1d6, 0x1e7:
		inst.Op, inst.Args, inst.MemBytes = vectorStore, x86asm.Args{other, reg}, 16<<(extra>>2&1)
		if code == 0x1d6 {
			inst.MemBytes = 8
		}
		if !memory {
			inst.Op = x86asm.PAUSE
		}
	default:
		inst.Op = x86asm.PAUSE
	}
	return inst, ok && inst.Len <= len(text)
}

// thunk recognises the i386 function that returns its return address in a register.
func (x *x86) thunk(addr uint64) (x86asm.Reg, bool) {
	if x.word != 4 {
		return 0, false
	}
	text := x.binary.Code(addr, 4)
	if len(text) < 4 || text[0] != 0x8b || text[1]&0xc7 != 0x04 || text[2] != 0x24 || text[3] != 0xc3 {
		return 0, false
	}
	return x86asm.EAX + x86asm.Reg(text[1]>>3), true
}

func (x *x86) stubSlot(addr uint64) (uint64, bool) {
	// Only a jump through memory can start a PLT entry, after an endbr or a bnd prefix.
	text := x.binary.Code(addr, x86MaxLength)
	if len(text) > 4 && text[0] == 0xf3 && text[2] == 0x1e {
		addr, text = addr+4, text[4:]
	}
	if len(text) == 0 || text[0] != 0xff && text[0] != 0xf2 {
		return 0, false
	}
	inst, ok := x.legacy(text)
	mem, indirect := inst.Args[0].(x86asm.Mem)
	if !ok || inst.Op != x86asm.JMP || !indirect || mem.Index != 0 {
		return 0, false
	}
	offset := uint64(int64(int32(mem.Disp)))
	switch mem.Base {
	case x86asm.RIP:
		return addr + uint64(inst.Len) + offset, true
	case x86asm.EBX:
		got, ok := x.binary.DynamicTag(elf.DT_PLTGOT)
		return got + offset, ok
	default:
		return offset, mem.Base == 0
	}
}
