package unwind

import (
	"math"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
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

// path is one way along a route, and the flow.Domain of its places.
type path struct {
	flow.Machine[place]
	arch *arch.Arch
	// leaving says that the route leads to a return.
	leaving bool
	// slots holds where each register was first saved or, on the way to a return, restored from.
	slots [arch.MaxRegs]place
	// saved marks the registers that the path itself has saved and not yet restored.
	saved [arch.MaxRegs]bool
	// calledAt is the stack pointer at the latest call.
	calledAt place
}

func startPath(a *arch.Arch) *path {
	p := &path{arch: a}
	p.Domain, p.Regs = p, make([]place, a.PC)
	p.Regs[a.SP], p.Regs[a.FP] = place{0, a.SP, true}, place{0, a.FP, true}
	return p
}

func (p path) clone() *path {
	p.Machine = p.Fork(&p)
	return &p
}

func (t *Table) infer(m Module, r route) inference {
	return t.inferred.get(r, func() inference { return follow(t.arch, m.Code, r) })
}

func follow(a *arch.Arch, code insn.Code, r route) (result inference) {
	decoder, first := insn.For(a), startPath(a)
	startSP := first.Regs[a.SP]
	first.leaving = r.to == 0
	if r.afterCall {
		first.calledAt = startSP
	}
	w := flow.Walk[*path]{Limit: maxInstructions, Clone: (*path).clone}
	w.Decode = func(pc uint64) *insn.Inst { return new(decoder.Decode(code, pc)) }
	w.Step = func(n *flow.Node, p *path) (onward, toTarget bool) {
		if n.Addr == r.to {
			result = inference{row: p.rowAfterPrologue(), depth: p.depth()}
			return w.Stop()
		}
		p.Run(n.Inst)
		if returns := n.Kind == insn.Return || n.Linkage; returns && p.leaving {
			if row := p.rowBeforeEpilogue(); row != nil {
				result = inference{row: row}
				return w.Stop()
			}
		}
		if n.Calls() && a.AlignsCalls {
			p.calledAt = p.Regs[a.SP]
		}
		mayBeTailCall := n.Kind == insn.Jump && n.Target == 0 && p.Regs[a.SP] == startSP
		result.open = result.open || mayBeTailCall || n.Linkage || n.Kind == insn.Invalid
		return true, true
	}
	w.Follow(nil, r.from, first)
	result.open = result.open || w.Steps > w.Limit
	return result
}

func (*path) Origin(insn.Operand) place       { return place{} }
func (*path) Opaque(insn.Operand) place       { return place{} }
func (*path) Plus(at place, n int64) place    { return at.plus(n) }
func (*path) Index(_, _ place, _ int64) place { return place{} }

func (p *path) Compute(op insn.Op, a, _ place) place {
	switch b := p.Effect.B; {
	case op == insn.AddressOf:
		return a
	case op == insn.Add && b.Class == insn.Constant:
		return a.plus(b.Value)
	case op == insn.Subtract && b.Class == insn.Constant:
		return a.plus(-b.Value)
	}
	return place{}
}

func (p *path) Set(o insn.Operand, at place) {
	if o.Class == insn.Register && (o.Reg == p.arch.SP || o.Reg == p.arch.FP) {
		p.Regs[o.Reg] = at
	}
}

// Store notes where a register is saved.
func (p *path) Store(at, _ place, _ int) {
	src := p.Effect.A
	if p.Effect.Op == insn.Save && src.Class == insn.Register && !p.saved[src.Reg] && !p.slots[src.Reg].known {
		p.saved[src.Reg], p.slots[src.Reg] = true, at
	}
}

// Load notes where a register is restored from.
func (p *path) Load(from place, _ int) place {
	switch reg := p.Effect.Dst.Reg; {
	case p.Effect.Op != insn.Restore || p.Effect.Dst.Class != insn.Register:
	case p.saved[reg] && p.slots[reg] == from:
		p.saved[reg], p.slots[reg] = false, place{} // It holds what it held at the start.
	case p.leaving:
		p.saved[reg], p.slots[reg] = false, from
	}
	return place{}
}

func (p *path) depth() place {
	sp, fp := p.Regs[p.arch.SP], p.Regs[p.arch.FP]
	return place{offset: fp.offset - sp.offset, known: sp.known && fp.known && fp.base == sp.base}
}

// rowAfterPrologue describes the end of a path that began at the function's entry.
func (p *path) rowAfterPrologue() *row {
	a := p.arch
	sp, fp := p.Regs[a.SP], p.Regs[a.FP]
	cfa := place{a.Pushed(), a.SP, true}
	tracked := func(at place) bool { return at.known && at.base == a.SP && at.offset <= 0 }
	switch {
	case tracked(fp) && fp == p.slots[a.FP]:
		return p.row(a.FP, cfa.offset-fp.offset, cfa)
	case tracked(sp):
		return p.row(a.SP, cfa.offset-sp.offset, cfa)
	}
	return nil
}

// rowBeforeEpilogue describes the start of a path that has reached a return.
func (p *path) rowBeforeEpilogue() *row {
	sp := p.Regs[p.arch.SP]
	cfa := sp.plus(p.arch.Pushed())
	// The stack is aligned at every call. A path that runs past a call that
	// never returns, into the next function, comes out one word off.
	measurable := p.calledAt.known && p.calledAt.base == cfa.base
	misaligned := measurable && (cfa.offset-p.calledAt.offset)%callAlignment != 0
	if !sp.known || sp.offset < 0 || misaligned {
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
