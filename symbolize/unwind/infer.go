package unwind

import (
	"math"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// This file derives a row from machine code. It follows every branch, steps over calls, and tracks only the stack
// pointer, the frame pointer, and where registers are saved and restored. Compilers keep the depth of the stack the
// same on all paths to an instruction, so the first path to arrive gives the answer.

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
	// depth is how far the stack pointer is below the frame pointer at the end of a route from an entry.
	depth place
}

// place is an address on the stack, relative to a register's value at the start of the route.
type place struct {
	offset int64
	base   arch.Reg
	known  bool
}

func (p place) plus(n int64) place { return place{p.offset + n, p.base, p.known} }

// path is one way along a route.
type path struct {
	arch   *arch.Arch
	pc     uint64
	sp, fp place
	// slots holds where each register was first saved or, on the way to a return, restored from.
	slots [arch.MaxRegs]place
	// saved marks the registers that the path itself has saved and not yet restored.
	saved [arch.MaxRegs]bool
	// calledAt is the stack pointer at the latest call.
	calledAt place
}

func startPath(a *arch.Arch, pc uint64) *path {
	return &path{arch: a, pc: pc, sp: place{0, a.SP, true}, fp: place{0, a.FP, true}}
}

func (t *Table) infer(m Module, r route) inference {
	return t.inferred.get(r, func() inference { return follow(t.arch, m.Code, r) })
}

func follow(a *arch.Arch, code insn.Code, r route) (result inference) {
	decoder, first := insn.For(a), *startPath(a, r.from)
	if r.afterCall {
		first.calledAt = first.sp
	}
	seen := map[uint64]bool{}
	for queue := []path{first}; len(queue) > 0; queue = queue[1:] {
		for p, onward := queue[0], true; onward && !seen[p.pc]; {
			seen[p.pc] = true
			if p.pc == r.to {
				known := p.sp.known && p.fp.known && p.fp.base == p.sp.base
				depth := place{offset: p.fp.offset - p.sp.offset, known: known}
				return inference{row: p.rowAfterPrologue(), depth: depth}
			}
			if len(seen) > maxInstructions {
				return inference{open: true}
			}
			in := decoder.Decode(code, p.pc)
			for _, effect := range in.Effects {
				p.apply(effect, r.to == 0)
			}
			p.pc = in.Next
			switch direct := in.To.Class == insn.Constant; {
			case in.Kind == insn.Return, in.Linkage:
				if row := p.rowBeforeEpilogue(); row != nil && r.to == 0 {
					return inference{row: row}
				}
				onward, result.open = false, result.open || in.Linkage
			case in.Stops():
				onward, result.open = false, result.open || in.Kind == insn.Invalid
			case in.Kind == insn.Jump:
				p.pc, onward = in.Target, direct
				mayBeTailCall := !direct && p.sp == first.sp
				result.open = result.open || mayBeTailCall
			case in.Kind == insn.Branch:
				queue = append(queue, p)
				queue[len(queue)-1].pc = in.Target
			case in.Kind == insn.Call && !in.Inert && a.AlignsCalls:
				p.calledAt = p.sp
			}
		}
	}
	return result
}

// pointer returns what the path knows of a register. For any but the two that it tracks, that is a throwaway.
func (p *path) pointer(reg arch.Reg) *place {
	switch reg {
	case p.arch.SP:
		return &p.sp
	case p.arch.FP:
		return &p.fp
	}
	return &place{}
}

func registerOf(o insn.Operand) arch.Reg {
	if o.Class != insn.Register {
		return arch.NoReg
	}
	return o.Reg
}

func (p *path) address(o insn.Operand) place {
	if o.Scale != 0 {
		return place{}
	}
	return p.pointer(o.Reg).plus(o.Value)
}

func (p *path) apply(e insn.Effect, leaving bool) {
	dst, src := registerOf(e.Dst), registerOf(e.A)
	var result place
	switch {
	case e.Op == insn.Save && src != arch.NoReg:
		if !p.saved[src] && !p.slots[src].known {
			p.saved[src], p.slots[src] = true, p.address(e.Dst)
		}
	case e.Op == insn.Restore && dst != arch.NoReg:
		p.restore(dst, p.address(e.A), leaving)
	case e.Op == insn.Adjust:
		result = p.pointer(dst).plus(e.A.Value)
	case e.Op == insn.Add && e.B.Class == insn.Constant:
		result = p.pointer(src).plus(e.B.Value)
	case e.Op == insn.Subtract && e.B.Class == insn.Constant:
		result = p.pointer(src).plus(-e.B.Value)
	case e.Op == insn.Move:
		result = *p.pointer(src)
	case e.Op == insn.AddressOf:
		result = p.address(e.A)
	}
	*p.pointer(dst) = result
}

func (p *path) restore(reg arch.Reg, from place, leaving bool) {
	switch {
	case p.saved[reg] && p.slots[reg] == from:
		p.saved[reg], p.slots[reg] = false, place{} // It holds what it held at the start.
	case leaving:
		p.saved[reg], p.slots[reg] = false, from
	}
}

// rowAfterPrologue describes the end of a path that began at the function's entry.
func (p *path) rowAfterPrologue() *row {
	a := p.arch
	cfa := place{a.Pushed(), a.SP, true}
	tracked := func(at place) bool { return at.known && at.base == a.SP && at.offset <= 0 }
	switch {
	case tracked(p.fp) && p.fp == p.slots[a.FP]:
		return p.row(a.FP, cfa.offset-p.fp.offset, cfa)
	case tracked(p.sp):
		return p.row(a.SP, cfa.offset-p.sp.offset, cfa)
	}
	return nil
}

// rowBeforeEpilogue describes the start of a path that has reached a return.
func (p *path) rowBeforeEpilogue() *row {
	cfa := p.sp.plus(p.arch.Pushed())
	// The stack is aligned at every call. A path that runs past a call that
	// never returns, into the next function, comes out one word off.
	measurable := p.calledAt.known && p.calledAt.base == cfa.base
	misaligned := measurable && (cfa.offset-p.calledAt.offset)%callAlignment != 0
	if !p.sp.known || p.sp.offset < 0 || misaligned {
		return nil
	}
	for reg, saved := range p.saved {
		if saved {
			p.slots[reg] = place{}
		}
	}
	return p.row(cfa.base, cfa.offset, cfa)
}

// row returns a row whose CFA is base+offset. cfa is the same address in the terms of the path's slots.
func (p *path) row(base arch.Reg, offset int64, cfa place) *row {
	a, r := p.arch, &row{cfa: rule{kind: ruleRegister, from: base, offset: offset}}
	find := func(reg, keptIn arch.Reg) {
		if slot := p.slots[keptIn]; !slot.known {
			r.rules = append(r.rules, rule{kind: ruleRegister, reg: reg, from: keptIn})
		} else if slot.base == cfa.base {
			r.rules = append(r.rules, rule{kind: ruleAtOffset, reg: reg, offset: slot.offset - cfa.offset})
		}
	}
	if a.Link == arch.NoReg {
		r.rules = append(r.rules, rule{kind: ruleAtOffset, reg: a.PC, offset: -a.Pushed()})
	} else {
		find(a.PC, a.Link)
	}
	for _, reg := range a.CalleeSaved {
		find(reg, reg)
	}
	return r
}
