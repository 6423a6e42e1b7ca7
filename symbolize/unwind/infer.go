package unwind

import (
	"bytes"
	"math"

	"golang.org/x/arch/x86/x86asm"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// This file derives a row from machine code. It follows every branch, steps over
// calls, and tracks only the stack pointer, the frame pointer, and pushes and
// pops. Compilers keep the depth of the stack the same on all paths to an
// instruction, so the first path to arrive gives the answer.

const (
	maxInstructions = 4096
	unreachable     = math.MaxUint64
	callAlignment   = 16
)

// route runs from a function's entry to an address in it or, with to unset, from an address to a return.
type route struct {
	from, to  uint64
	afterCall bool // from is a return address
}

type inference struct {
	row *row
	// open says that control may also leave for code that was not followed, as through a PLT entry.
	open bool
}

// place is an address on the stack, relative to a register's value at the start of the route.
type place struct {
	base   arch.Reg
	offset int64
	known  bool
}

type path struct {
	pc     uint64
	sp, fp place
	// slots holds where each register was first pushed or, on the way to a return, popped from.
	slots  [arch.MaxRegs]place
	pushed uint32
	// calledAt is the stack pointer at the latest call.
	calledAt place
}

// leafRows describe a function that has not touched the stack yet.
var leafRows = map[*arch.Arch]*row{arch.AMD64: leafRow(arch.AMD64), arch.I386: leafRow(arch.I386)}

func leafRow(a *arch.Arch) *row {
	return new(path).row(a, a.SP, int64(a.WordSize), place{})
}

func (t *Table) infer(m Module, r route) inference {
	t.mu.RLock()
	result, known := t.inferred[r]
	t.mu.RUnlock()
	if known {
		return result
	}
	result = follow(t.arch, m.Code, r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.inferred) >= maxCachedRows {
		clear(t.inferred)
	}
	t.inferred[r] = result
	return result
}

func follow(a *arch.Arch, code func(uint64, int) []byte, r route) (result inference) {
	first := path{pc: r.from, sp: place{a.SP, 0, true}, fp: place{a.FP, 0, true}}
	if r.afterCall {
		first.calledAt = first.sp
	}
	seen := map[uint64]bool{}
	for queue := []path{first}; len(queue) > 0; queue = queue[1:] {
		for p, more := queue[0], true; more && !seen[p.pc]; {
			if p.pc == r.to {
				return inference{row: p.rowAfterPrologue(a)}
			}
			if seen[p.pc] = true; len(seen) > maxInstructions {
				return inference{open: true}
			}
			inst, ok := decode(code(p.pc, 15), a)
			if !ok {
				result.open = true
				break
			}
			p.pc += uint64(inst.Len)
			distance, direct := inst.Args[0].(x86asm.Rel)
			switch target := p.pc + uint64(distance); {
			case inst.Op == x86asm.RET, inst.Op == x86asm.JMP && isLinkage(inst.Args[0]):
				if r.to == 0 {
					if row := p.rowBeforeEpilogue(a); row != nil {
						return inference{row: row}
					}
				}
				more, result.open = false, result.open || inst.Op == x86asm.JMP
			case inst.Op == x86asm.HLT, inst.Op == x86asm.UD2, inst.Op == x86asm.INT && inst.Args[0] == x86asm.Imm(3):
				more = false
			case inst.Op == x86asm.CALL && direct && distance == 0:
				p.sp.offset -= int64(a.WordSize) // i386 code reads its own address this way.
			case inst.Op == x86asm.CALL:
				if a == arch.AMD64 {
					p.calledAt = p.sp
				}
			case inst.Op == x86asm.JMP:
				p.pc, more = target, direct
				result.open = result.open || !direct && p.sp == first.sp
			case direct:
				branch := p
				branch.pc = target
				queue = append(queue, branch)
			default:
				p.execute(a, &inst, r.to == 0)
			}
		}
	}
	return result
}

func decode(code []byte, a *arch.Arch) (x86asm.Inst, bool) {
	if len(code) >= 4 && bytes.HasPrefix(code, []byte{0xf3, 0x0f, 0x1e}) {
		return x86asm.Inst{Op: x86asm.NOP, Len: 4}, true // endbr
	}
	// The decoder indexes past the end of some instructions that are cut short.
	var padded [32]byte
	copy(padded[:], code)
	inst, err := x86asm.Decode(padded[:], 8*a.WordSize)
	return inst, err == nil && inst.Op != 0 && inst.Len <= len(code)
}

// isLinkage tells a jump through the GOT, which is a tail call, from a switch.
func isLinkage(arg x86asm.Arg) bool {
	m, ok := arg.(x86asm.Mem)
	return ok && m.Index == 0 && (m.Base == x86asm.RIP || m.Base == x86asm.EBX || m.Base == 0)
}

var amd64Registers = [...]arch.Reg{
	arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI,
	arch.R8, arch.R9, arch.R10, arch.R11, arch.R12, arch.R13, arch.R14, arch.R15,
}

// tracked returns the register that arg names, or MaxRegs.
func tracked(a *arch.Arch, arg x86asm.Arg) arch.Reg {
	switch reg, _ := arg.(x86asm.Reg); {
	case a == arch.I386 && reg >= x86asm.EAX && reg <= x86asm.EDI:
		return arch.Reg(reg - x86asm.EAX)
	case reg >= x86asm.EAX && reg <= x86asm.R15L:
		return amd64Registers[reg-x86asm.EAX]
	case reg >= x86asm.RAX && reg <= x86asm.R15:
		return amd64Registers[reg-x86asm.RAX]
	}
	return arch.MaxRegs
}

func (p *path) pointer(a *arch.Arch, reg arch.Reg) *place {
	switch reg {
	case a.SP:
		return &p.sp
	case a.FP:
		return &p.fp
	}
	return &place{}
}

func (p *path) execute(a *arch.Arch, inst *x86asm.Inst, leaving bool) {
	word := int64(a.WordSize)
	reg := tracked(a, inst.Args[0])
	written := p.pointer(a, reg)
	switch amount, immediate := inst.Args[1].(x86asm.Imm); {
	case inst.Op == x86asm.PUSH:
		p.sp.offset -= word
		if reg < arch.MaxRegs && p.pushed&(1<<reg) == 0 && !p.slots[reg].known {
			p.pushed |= 1 << reg
			p.slots[reg] = p.sp
		}
	case inst.Op == x86asm.LEAVE:
		p.sp = p.fp
		p.pop(a, a.FP, leaving)
	case inst.Op == x86asm.POP:
		p.pop(a, reg, leaving)
	case inst.Op == x86asm.ADD && immediate:
		written.offset += int64(amount)
	case inst.Op == x86asm.SUB && immediate:
		written.offset -= int64(amount)
	case inst.Op == x86asm.MOV:
		*written = *p.pointer(a, tracked(a, inst.Args[1]))
	case inst.Op == x86asm.LEA:
		m, _ := inst.Args[1].(x86asm.Mem)
		from := *p.pointer(a, tracked(a, m.Base))
		*written = place{from.base, from.offset + int64(int32(m.Disp)), from.known && m.Index == 0}
	case inst.Op != x86asm.CMP && inst.Op != x86asm.TEST:
		*written = place{}
	}
}

func (p *path) pop(a *arch.Arch, reg arch.Reg, leaving bool) {
	if reg < arch.MaxRegs && (leaving || p.slots[reg] == p.sp) {
		if p.pushed&(1<<reg) != 0 && p.slots[reg] == p.sp {
			p.slots[reg] = place{} // It holds what it held at the start.
		} else {
			p.slots[reg] = p.sp
		}
		p.pushed &^= 1 << reg
	}
	p.sp.offset += int64(a.WordSize)
	*p.pointer(a, reg) = place{}
}

// rowAfterPrologue describes the end of a path that began at the function's entry.
func (p *path) rowAfterPrologue(a *arch.Arch) *row {
	cfa := place{a.SP, int64(a.WordSize), true}
	if p.fp == (place{a.SP, -cfa.offset, true}) {
		return p.row(a, a.FP, 2*cfa.offset, cfa)
	}
	if !p.sp.known || p.sp.base != a.SP || p.sp.offset > 0 {
		return nil
	}
	return p.row(a, a.SP, cfa.offset-p.sp.offset, cfa)
}

// rowBeforeEpilogue describes the start of a path that has reached a return.
func (p *path) rowBeforeEpilogue(a *arch.Arch) *row {
	cfa := place{p.sp.base, p.sp.offset + int64(a.WordSize), true}
	if !p.sp.known || p.sp.offset < 0 {
		return nil
	}
	// The stack is aligned at every call. A path that runs past a call that
	// never returns, into the next function, comes out one word off.
	if p.calledAt.known && p.calledAt.base == cfa.base && (cfa.offset-p.calledAt.offset)%callAlignment != 0 {
		return nil
	}
	for reg := range p.slots {
		if p.pushed&(1<<reg) != 0 {
			p.slots[reg] = place{}
		}
	}
	return p.row(a, cfa.base, cfa.offset, cfa)
}

// row returns a row whose CFA is base+offset. cfa is the same address in the terms of the path's slots.
func (p *path) row(a *arch.Arch, base arch.Reg, offset int64, cfa place) *row {
	r := &row{
		cfa:   rule{kind: ruleRegister, from: base, offset: offset},
		rules: []rule{{kind: ruleAtOffset, reg: a.PC, offset: -int64(a.WordSize)}},
	}
	for _, reg := range a.CalleeSaved {
		if slot := p.slots[reg]; !slot.known {
			r.rules = append(r.rules, rule{kind: ruleSame, reg: reg})
		} else if slot.base == cfa.base {
			r.rules = append(r.rules, rule{kind: ruleAtOffset, reg: reg, offset: slot.offset - cfa.offset})
		}
	}
	return r
}
