package insn

import (
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/ortrace/ortrace/symbolize/arch"
)

const x86MaxLength = 15

// x86 decodes x86-64 or i386.
type x86 struct {
	arch *arch.Arch
	// regs has the general registers in the order in which instructions number them.
	regs []arch.Reg
}

func init() {
	decoders[arch.AMD64] = &x86{arch.AMD64, []arch.Reg{
		arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI,
		arch.R8, arch.R9, arch.R10, arch.R11, arch.R12, arch.R13, arch.R14, arch.R15,
	}}
	decoders[arch.I386] = &x86{arch.I386, []arch.Reg{
		arch.EAX, arch.ECX, arch.EDX, arch.EBX, arch.ESP, arch.EBP, arch.ESI, arch.EDI,
	}}
}

func (x *x86) wide() bool { return x.arch.WordSize == 8 }

// x86Inst is an instruction on its way from x86asm's form to ours.
type x86Inst struct {
	*x86
	Inst
	raw x86asm.Inst
}

func (x *x86) Decode(code Code, addr uint64) Inst {
	// x86asm indexes past the end of some instructions that are cut short.
	var text [2 * x86MaxLength]byte
	available := uint64(copy(text[:], code(addr, x86MaxLength)))
	in := x86Inst{x86: x, Inst: Inst{Addr: addr, Kind: Plain}}
	decoded := in.decodeCET(text[:]) || in.decodeVector(text[:]) || in.decodeLegacy(code, text[:])
	if !decoded || in.Next-addr > available {
		return Inst{Addr: addr, Next: addr + 1, Unsafe: true, Pinned: true}
	}
	return in.Inst
}

func (in *x86Inst) parse(text []byte) bool {
	var err error
	in.raw, err = x86asm.Decode(text, 8*in.arch.WordSize)
	return err == nil && in.raw.Op != 0
}

// decodeCET decodes endbr, rdssp and incssp, which x86asm lacks. None of them does anything that matters here.
func (in *x86Inst) decodeCET(text []byte) bool {
	at := 1
	if in.wide() && text[at]&0xf0 == 0x40 {
		at++ // REX
	}
	opcode, modrm := text[at+1], text[at+2]
	hint, incssp := opcode == 0x1e && modrm >= 0xc0, opcode == 0xae && modrm&0xf8 == 0xe8
	if text[0] != 0xf3 || text[at] != 0x0f || !hint && !incssp {
		return false
	}
	in.Next = in.Addr + uint64(at+3)
	if endbr := hint && modrm&^1 == 0xfa; endbr {
		in.Kind = Padding
	} else {
		in.Pinned = true
	}
	return true
}

func (in *x86Inst) decodeLegacy(code Code, text []byte) bool {
	if !in.parse(text) {
		return false
	}
	in.Next = in.Addr + uint64(in.raw.Len)
	in.Opcode, in.RelativeAt = uint16(in.raw.Op), uint8(in.raw.PCRelOff)
	for _, prefix := range in.raw.Prefix {
		// The kernel refuses a uprobe on these prefixes, or accepts one that never fires.
		switch prefix & 0xff {
		case x86asm.PrefixLOCK, x86asm.PrefixCS, x86asm.PrefixDS, x86asm.PrefixES, x86asm.PrefixSS:
			in.Unsafe = true
		}
	}
	_, relative := in.raw.Args[0].(x86asm.Rel)
	switch op := in.raw.Op; {
	case op == x86asm.CALL:
		in.call(code)
	case op == x86asm.JMP:
		in.jump(code)
	case relative:
		in.branch()
	case op == x86asm.RET:
		in.Kind, in.Pops = Return, uint16(in.operand(0).Value)
	case op == x86asm.SYSCALL, op == x86asm.SYSENTER, op == x86asm.INT && in.raw.Args[0] == x86asm.Imm(0x80):
		in.Kind, in.Unsafe = Syscall, true
		in.effects()
	case op == x86asm.INT, op == x86asm.ICEBP, op == x86asm.HLT, op == x86asm.UD1, op == x86asm.UD2:
		in.Kind, in.Unsafe = Trap, true
	case in.isPadding():
		in.Kind, in.Cheap = Padding, in.raw.Len == 1
		// Newer kernels turn a uprobe on a five-byte nop into a call of a page that they add to the
		// process, which overwrites the red zone. Ten bytes is the room for a call that steps over that.
		becomesCall := in.wide() && (in.raw.Len == 5 || in.raw.Len == 10)
		in.Unsafe = in.Unsafe || becomesCall
	default:
		in.Pinned = op == x86asm.LCALL
		in.effects()
	}
	return true
}

// isPadding recognises nop and what i386 assemblers use for it, such as "lea 0(%esi), %esi".
func (in *x86Inst) isPadding() bool {
	if in.raw.Op != x86asm.LEA && in.raw.Op != x86asm.XCHG {
		return in.raw.Op == x86asm.NOP
	}
	to, from := in.raw.Args[0], in.raw.Args[1]
	if mem, ok := from.(x86asm.Mem); ok && in.raw.Op == x86asm.LEA && mem.Index == 0 && mem.Disp == 0 {
		from = mem.Base
	}
	clearsUpperHalf := in.wide() && in.operand(0).Size == 4
	return to == from && !clearsUpperHalf
}

func (in *x86Inst) transfer(kind Kind) {
	in.Kind, in.To = kind, in.operand(0)
	if in.To.Class == Constant {
		in.Target, in.Cheap = uint64(in.To.Value), true
	}
	mem, indirect := in.raw.Args[0].(x86asm.Mem)
	ownSegment := x86asm.GS
	if in.wide() {
		ownSegment = x86asm.FS
	}
	oddAddress := indirect && (in.raw.AddrSize != in.raw.Mode || in.To.Thread && mem.Segment != ownSegment)
	in.Pinned = in.raw.DataSize == 16 || oddAddress
}

// call recognises the two ways in which i386 code learns its own address: a call of the
// next instruction, and one of a thunk that is "mov (%esp), reg; ret".
func (in *x86Inst) call(code Code) {
	in.transfer(Call)
	if in.Target == in.Next {
		in.Inert = true
		in.push(address(in.Next))
	} else if !in.wide() && in.Target != 0 {
		if text := code(in.Target, 4); isThunk(text) {
			in.Inert = true
			in.add(Effect{Op: Move, Dst: in.general(int(text[1] >> 3)), A: address(in.Next)})
		}
	}
}

func isThunk(text []byte) bool {
	const regField = 7 << 3
	return len(text) == 4 && [4]byte{text[0], text[1] &^ regField, text[2], text[3]} == [4]byte{0x8b, 0x04, 0x24, 0xc3}
}

func (in *x86Inst) jump(code Code) {
	in.transfer(Jump)
	switch to := in.To; to.Class {
	case Memory:
		// Position-independent i386 code keeps the address of the GOT in ebx.
		in.Linkage = to.Scale == 0 && (to.Reg == arch.NoReg || !in.wide() && to.Reg == arch.EBX)
		in.Switch = to.Scale != 0
	case Register:
		// Position-independent code adds a table's address to its entry, with "add reg, reg".
		before := code(in.Addr-2, 2)
		in.Switch = len(before) == 2 && before[0] == 0x01 && before[1] >= 0xc0
	}
}

func (in *x86Inst) branch() {
	in.transfer(Branch)
	op := in.raw.Op
	in.IfEqual, in.IfUnequal = op == x86asm.JE, op == x86asm.JNE
	in.Cheap = op != x86asm.XBEGIN
	byFlags := strings.HasPrefix(op.String(), "J") && !strings.HasSuffix(op.String(), "CXZ")
	in.Pinned = in.Pinned || !byFlags
}

// x86Number returns the number of the general register that r is all or part of, and the size of that part, or 0.
func x86Number(r x86asm.Reg) (number, size int) {
	switch {
	case r >= x86asm.AL && r <= x86asm.BL:
		return int(r - x86asm.AL), 1
	case r >= x86asm.AH && r <= x86asm.R15B:
		return int(r - x86asm.AH), 1
	case r >= x86asm.AX && r <= x86asm.R15:
		// Sixteen registers of two bytes are followed by those of four and of eight.
		return int(r-x86asm.AX) % 16, 2 << ((r - x86asm.AX) / 16)
	}
	return 0, 0
}

func (x *x86) general(number int) Operand { return register(x.regs[number], x.arch.WordSize) }

func vector(number int) Operand { return Operand{Class: Vector, Reg: arch.Reg(number), Size: 16} }

func (in *x86Inst) operand(i int) Operand {
	switch arg := in.raw.Args[i].(type) {
	case x86asm.Imm:
		return constant(int64(arg))
	case x86asm.Rel:
		return address(in.arch.Word(in.Next + uint64(arg)))
	case x86asm.Mem:
		return in.memory(arg)
	case x86asm.Reg:
		if number, size := x86Number(arg); size > 0 && number < len(in.regs) {
			return register(in.regs[number], size)
		}
		if arg >= x86asm.X0 && arg <= x86asm.X15 {
			return vector(int(arg - x86asm.X0))
		}
		return Operand{Class: Other}
	}
	return Operand{}
}

func (in *x86Inst) memory(mem x86asm.Mem) Operand {
	o := memory(arch.NoReg, mem.Disp, in.raw.MemBytes)
	if mem.Disp == int64(uint32(mem.Disp)) {
		o.Value = int64(int32(mem.Disp)) // x86asm leaves a 32-bit displacement unsigned.
	}
	o.Thread = mem.Segment == x86asm.FS || mem.Segment == x86asm.GS
	if number, size := x86Number(mem.Base); size > 0 {
		o.Reg = in.regs[number]
	} else if mem.Base != 0 {
		o.Value, o.Relative = o.Value+int64(in.Next), true
	}
	if number, size := x86Number(mem.Index); size > 0 {
		o.Index, o.Scale = in.regs[number], mem.Scale
	}
	return o
}
