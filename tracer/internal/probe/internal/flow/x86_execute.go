package flow

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"golang.org/x/arch/x86/x86asm"
)

// x86Arguments is how many arguments are modelled.
const x86Arguments = 6

// dwarfOrder maps the order in which x86-64 encodes its first registers to their DWARF numbers.
var dwarfOrder = [...]arch.Reg{arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI}

// register returns the general register that r is all or part of, and the size of that part.
func (x *x86) register(r x86asm.Reg) (reg arch.Reg, size int64) {
	var n x86asm.Reg
	switch {
	case r >= x86asm.AL && r <= x86asm.BL:
		n, size = r-x86asm.AL, 1
	case r >= x86asm.AH && r <= x86asm.R15B:
		n, size = r-x86asm.AH, 1
	case r >= x86asm.AX && r <= x86asm.R15W:
		n, size = r-x86asm.AX, 2
	case r >= x86asm.EAX && r <= x86asm.R15L:
		n, size = r-x86asm.EAX, 4
	case r >= x86asm.RAX && r <= x86asm.R15:
		n, size = r-x86asm.RAX, 8
	}
	if x.word == 8 && int(n) < len(dwarfOrder) {
		return dwarfOrder[n], size
	}
	return arch.Reg(n), size
}

func (x *x86) enter(f *Function) (s state) {
	for reg := range x.arch.PC {
		s.regs[reg] = f.derived(Input, 0, int64(reg), nil, nil)
	}
	for i := range int64(1 + x86Arguments - len(x.arch.Args)) {
		s.slots = append(s.slots, slot{f.Plus(s.regs[x.arch.SP], i*x.word), f.derived(Input, 0, -1-i, nil, nil)})
	}
	s.returnAddress = s.slots[0].value
	return s
}

func (x *x86) argument(p *Point, i int) *Value {
	if i < len(x.arch.Args) {
		return p.state.regs[x.arch.Args[i]]
	}
	if p.Kind != Call {
		i++ // The return address is already there.
	}
	return p.state.get(place{slot: p.function.Plus(p.state.regs[x.arch.SP], int64(i-len(x.arch.Args))*x.word)})
}

// x86Step is the execution of one instruction.
type x86Step struct {
	*x86
	f    *Function
	p    *Point
	s    *state
	inst *x86asm.Inst
}

func (x *x86) execute(f *Function, p *Point, s *state) {
	inst, _ := p.detail.(*x86asm.Inst)
	e := x86Step{x, f, p, s, inst}
	switch p.Kind {
	case Plain:
		if !e.move() {
			e.compute()
		}
	case Call:
		e.call()
	case Jump:
		if p.Target == 0 {
			p.Callee = e.read(inst.Args[0])
		}
	case Branch:
		if p.test = (Test{}); inst.Op == x86asm.JE || inst.Op == x86asm.JNE {
			p.test = Test{s.flags.Value, s.flags.Const, inst.Op == x86asm.JE}
		}
	case Padding, Return, Trap:
	}
}

func (e x86Step) call() {
	f, p := e.f, e.p
	if reg, ok := e.thunk(p.Target); ok {
		e.write(reg, f.Pointer(p.Next))
		return
	}
	if p.Inert {
		e.push(f.Pointer(p.Next))
		return
	}
	if p.Target == 0 {
		p.Callee = e.read(e.inst.Args[0])
	}
	lost := e.mixed(nil, nil)
	for reg := range e.arch.PC {
		if reg != e.arch.SP && !slices.Contains(e.arch.CalleeSaved, reg) {
			e.s.regs[reg] = lost
		}
	}
	e.s.regs[e.arch.Result], e.s.flags = f.derived(Result, p.Addr, int64(p.Target), nil, nil), Test{}
}

// move executes the instructions that leave the flags alone.
func (e x86Step) move() bool {
	f, regs, to, from := e.f, &e.s.regs, e.inst.Args[0], e.inst.Args[1]
	switch e.inst.Op {
	case x86asm.MOV, x86asm.MOVSXD:
		e.write(to, e.read(from))
	case x86asm.MOVZX, x86asm.MOVSX:
		e.write(to, e.mixed(e.read(from), nil))
	case x86asm.LEA:
		mem, _ := from.(x86asm.Mem)
		mem.Segment = 0
		e.write(to, e.address(mem))
	case x86asm.XCHG:
		a, b := e.read(to), e.read(from)
		e.write(to, b)
		e.write(from, a)
	case x86asm.PUSH:
		e.push(e.read(to))
	case x86asm.POP:
		e.write(to, e.pop())
	case x86asm.LEAVE:
		regs[e.arch.SP] = regs[e.arch.FP]
		regs[e.arch.FP] = e.pop()
	case x86asm.MOVUPS, x86asm.MOVAPS, x86asm.MOVDQU, x86asm.MOVDQA:
		if mem, ok := to.(x86asm.Mem); ok {
			f.store(e.p, e.s, e.address(mem), nil, int64(e.inst.MemBytes))
		}
	case x86asm.CDQE, x86asm.PAUSE:
	default:
		return false
	}
	return true
}

func (e x86Step) compute() {
	f, to, from := e.f, e.inst.Args[0], e.inst.Args[1]
	a, b := e.read(to), e.read(from)
	k, constant := int64(0), false
	if b != nil {
		k, constant = b.Const()
	}
	e.s.flags = Test{}
	var v *Value
	switch op := e.inst.Op; {
	case op == x86asm.CMP && constant, op == x86asm.TEST && to == from:
		if e.size(to) >= 4 {
			e.s.flags = Test{Value: a}
			if op == x86asm.CMP {
				e.s.flags.Const = k
			}
		}
		return
	case op == x86asm.CMP || op == x86asm.TEST || op == x86asm.BT:
		return
	case op == x86asm.XOR && to == from:
		v = f.Const(0)
	case op == x86asm.ADD:
		v = f.Index(a, b, 1)
	case op == x86asm.SUB:
		v = f.Index(a, b, -1)
	case op == x86asm.INC:
		v = f.Plus(a, 1)
	case op == x86asm.DEC:
		v = f.Plus(a, -1)
	case op == x86asm.SHL && constant && k >= 0 && k < 32:
		v = f.Index(f.Const(0), a, 1<<k)
	case op == x86asm.XOR:
		v = f.derived(Mixed, e.p.Addr, exclusiveOr, a, b)
	case op == x86asm.ROR:
		v = f.derived(Mixed, e.p.Addr, rotateRight, a, b)
	case op == scramble:
		v = e.mixed(b, nil)
	default:
		e.clobber()
		v = e.mixed(a, b)
	}
	if op := e.inst.Op; (op == x86asm.AND || op == x86asm.OR) && e.size(to) >= 4 {
		e.s.flags = Test{Value: v}
	}
	e.write(to, v)
}

// clobber forgets the registers that an instruction changes besides its first operand.
func (e x86Step) clobber() {
	var lost []x86asm.Arg
	switch e.inst.Op {
	case x86asm.CMPXCHG, x86asm.CWDE, x86asm.INT, x86asm.FNSTSW, x86asm.LAHF:
		lost = []x86asm.Arg{x86asm.EAX}
	case x86asm.XADD:
		lost = e.inst.Args[1:2]
	case x86asm.CDQ, x86asm.CQO:
		lost = []x86asm.Arg{x86asm.EDX}
	case x86asm.MUL, x86asm.IMUL, x86asm.DIV, x86asm.IDIV, x86asm.RDTSC, x86asm.XGETBV, x86asm.CMPXCHG8B, x86asm.CMPXCHG16B:
		if e.inst.Args[1] == nil {
			lost = []x86asm.Arg{x86asm.EAX, x86asm.EDX}
		}
	case x86asm.SYSCALL:
		lost = []x86asm.Arg{x86asm.EAX, x86asm.ECX, x86asm.R11}
	case x86asm.CPUID:
		lost = []x86asm.Arg{x86asm.EAX, x86asm.EBX, x86asm.ECX, x86asm.EDX}
	case x86asm.STOSB, x86asm.STOSW, x86asm.STOSD, x86asm.STOSQ, x86asm.SCASB:
		lost = []x86asm.Arg{x86asm.EDI, x86asm.ECX}
	case x86asm.MOVSB, x86asm.MOVSW, x86asm.MOVSD, x86asm.MOVSQ, x86asm.CMPSB:
		lost = []x86asm.Arg{x86asm.EDI, x86asm.ESI, x86asm.ECX}
	default:
	}
	for i, reg := range lost {
		e.write(reg, e.f.derived(Mixed, e.p.Addr, int64(i+1), nil, nil))
	}
}

func (e x86Step) mixed(a, b *Value) *Value { return e.f.derived(Mixed, e.p.Addr, 0, a, b) }

func (e x86Step) push(v *Value) {
	sp := e.f.Plus(e.s.regs[e.arch.SP], -e.word)
	e.s.regs[e.arch.SP] = sp
	e.f.store(e.p, e.s, sp, v, e.word)
}

func (e x86Step) pop() *Value {
	sp := e.s.regs[e.arch.SP]
	v := e.f.load(e.p, e.s, sp, e.word)
	e.s.forget(sp, e.word, 4)
	e.s.regs[e.arch.SP] = e.f.Plus(sp, e.word)
	return v
}

func (e x86Step) size(arg x86asm.Arg) int64 {
	if r, ok := arg.(x86asm.Reg); ok {
		_, size := e.register(r)
		return size
	}
	return int64(e.inst.MemBytes)
}

func (e x86Step) address(mem x86asm.Mem) *Value {
	f, offset := e.f, int64(int32(mem.Disp))
	var v *Value
	switch mem.Base {
	case 0:
		v = f.Const(offset)
	case x86asm.RIP:
		v = f.Pointer(e.p.Next + uint64(offset))
	default:
		v = f.Plus(e.read(mem.Base), offset)
	}
	if mem.Index != 0 {
		v = f.Index(v, e.read(mem.Index), int64(mem.Scale))
	}
	if mem.Segment == x86asm.FS || mem.Segment == x86asm.GS {
		v = f.Index(v, f.ThreadPointer(), 1)
	}
	return v
}

// read returns an operand's value, or nil if there is no operand.
func (e x86Step) read(arg x86asm.Arg) *Value {
	switch arg := arg.(type) {
	case nil:
		return nil
	case x86asm.Imm:
		return e.f.Const(int64(arg))
	case x86asm.Mem:
		return e.f.load(e.p, e.s, e.address(arg), int64(e.inst.MemBytes))
	case x86asm.Reg:
		if reg, size := e.register(arg); size >= 4 && e.s.regs[reg] != nil {
			return e.s.regs[reg]
		}
	}
	return e.mixed(nil, nil)
}

func (e x86Step) write(arg x86asm.Arg, v *Value) {
	switch arg := arg.(type) {
	case x86asm.Mem:
		e.f.store(e.p, e.s, e.address(arg), v, int64(e.inst.MemBytes))
	case x86asm.Reg:
		switch reg, size := e.register(arg); {
		case size >= 4:
			e.s.regs[reg], e.p.Made = v, v
		case size > 0:
			e.s.regs[reg] = e.mixed(v, nil)
		}
	}
}
