package ssa

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// Recipe says how a probe computes a value. Its fields mean what those of probe.Fetch do.
type Recipe struct {
	// Base is Sum for zero, Input for Reg, Bias or ThreadPointer.
	Base       Op
	Reg, Index arch.Reg
	Scale      uint8
	Loads      []int64
	Add        int64
}

// source is a value that a probe has at hand.
type source struct {
	value *Value
	base  Op
	reg   arch.Reg
}

// Recipe returns a way to compute v just before p runs. It tries the cheapest first: a source plus a constant, a slot
// of the stack, a word of memory, and a source plus a multiple of a register. Memory may have changed since the code
// read it, so it is read only for a Word, and for a Load that p or one of ahead is about to do.
func (p *Point) Recipe(v *Value, ahead []*Point) (Recipe, bool) {
	f := p.function
	sources := append(make([]source, 0, 3+arch.MaxRegs),
		source{f.zero, Sum, 0}, source{f.bias, Bias, 0}, source{f.ThreadPointer(), ThreadPointer, 0})
	for reg, held := range p.state.Regs {
		sources = append(sources, source{held, Input, arch.Reg(reg)})
	}
	for _, s := range sources {
		if k, ok := v.Minus(s.value); ok {
			return Recipe{Base: s.base, Reg: s.reg, Add: k}, true
		}
	}
	if r, ok := p.fromStack(v); ok {
		return r, true
	}
	if load := f.Plus(v, -v.Addend()); load.op == Load && p.mayLoad(load, ahead) {
		r, ok := p.Recipe(load.From(), ahead)
		r.Loads, r.Add = append(r.Loads, r.Add), v.Addend()
		return r, ok
	}
	for _, s := range sources {
		if r, ok := p.byIndexing(v, s); ok {
			return r, true
		}
	}
	return Recipe{}, false
}

func (p *Point) fromStack(v *Value) (Recipe, bool) {
	for _, x := range p.state.Slots {
		k, holds := v.Minus(x.Value)
		for _, base := range []arch.Reg{p.function.arch.SP, p.function.arch.FP} {
			if offset, near := x.Addr.Minus(p.state.Regs[base]); holds && near {
				return Recipe{Base: Input, Reg: base, Loads: []int64{offset}, Add: k}, true
			}
		}
	}
	return Recipe{}, false
}

func (p *Point) mayLoad(load *Value, ahead []*Point) bool {
	does := func(q *Point) bool { return q.Addr == load.at }
	return load.at == 0 || does(p) || slices.ContainsFunc(ahead, does)
}

func (p *Point) byIndexing(v *Value, s source) (Recipe, bool) {
	rest, ok := v.sum().plus(s.value.sum(), -1)
	for index, held := range p.state.Regs {
		unit := held.sum()
		if !ok || unit.isConst() {
			continue
		}
		scale := rest.terms[0].times / unit.terms[0].times
		fits := scale > 0 && scale < 256
		if left, ok := rest.plus(unit, -scale); ok && fits && left.isConst() {
			return Recipe{Base: s.base, Reg: s.reg, Index: arch.Reg(index), Scale: uint8(scale), Add: left.k}, true
		}
	}
	return Recipe{}, false
}
