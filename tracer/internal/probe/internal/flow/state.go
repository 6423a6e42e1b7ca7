package flow

import (
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
)

// state is what is known at one instruction. Copies share slots, which is never changed in place.
type state struct {
	regs  [arch.MaxRegs]*Value
	slots []slot
	// flags is the comparison that a branch on equality would test.
	flags         Test
	returnAddress *Value
}

// slot is a word on the stack. Calls are taken to leave it alone.
type slot struct{ addr, value *Value }

// place is a slot, or a register if slot is nil.
type place struct {
	reg  arch.Reg
	slot *Value
}

func (s *state) get(at place) *Value {
	if at.slot == nil {
		return s.regs[at.reg]
	}
	for _, x := range s.slots {
		if x.addr == at.slot {
			return x.value
		}
	}
	return nil
}

func (s *state) places() iter.Seq2[place, *Value] {
	return func(yield func(place, *Value) bool) {
		for reg, v := range s.regs {
			if v != nil && !yield(place{reg: arch.Reg(reg)}, v) {
				return
			}
		}
		for _, x := range s.slots {
			if !yield(place{slot: x.addr}, x.value) {
				return
			}
		}
	}
}

// forget drops the slots that overlap size bytes at addr.
func (s *state) forget(addr *Value, size, word int64) {
	kept := make([]slot, 0, len(s.slots)+1)
	for _, x := range s.slots {
		if d, near := x.addr.Minus(addr); !near || d >= size || d <= -word {
			kept = append(kept, x)
		}
	}
	s.slots = kept
}

// onStack reports whether addr is at a fixed distance from the stack pointer, now or at the entry.
func (f *Function) onStack(s *state, addr *Value) bool {
	_, now := addr.Minus(s.regs[f.code.arch.SP])
	_, then := addr.Minus(f.start.regs[f.code.arch.SP])
	return now || then
}

// load returns the value of size bytes at addr.
func (f *Function) load(p *Point, s *state, addr *Value, size int64) *Value {
	if v := s.get(place{slot: addr}); v != nil && size >= 4 {
		return v
	}
	if addr.op == ThreadPointer && size == f.code.word {
		// The ELF ABI has the thread pointer point to a copy of itself.
		return addr
	}
	return f.derived(Load, p.Addr, 0, addr, nil)
}

// store writes size bytes at addr. A nil value is one that is not modelled.
func (f *Function) store(p *Point, s *state, addr, v *Value, size int64) {
	if !f.onStack(s, addr) {
		p.Stored, p.StoredAt = v, addr
		return
	}
	// Two ints may share a word, so a slot is only known to be four bytes long.
	s.forget(addr, size, 4)
	if v != nil && size >= 4 {
		s.slots, p.Made = append(s.slots, slot{addr, v}), v
	}
}

// Recipe says how a probe computes a value. Its fields mean what those of probe.Fetch do.
type Recipe struct {
	// Base is Sum for zero, Input for Reg, Bias or ThreadPointer.
	Base       Op
	Reg, Index arch.Reg
	Scale      uint8
	Loads      []int64
	Add        int64
}

func (r Recipe) loaded() Recipe {
	r.Loads, r.Add = append(slices.Clip(r.Loads), r.Add), 0
	return r
}

// Recipe returns a way to compute v just before p runs. It reads memory only for the stack's
// slots, for a Word, and for a Load that p or one of ahead is about to do.
func (p *Point) Recipe(v *Value, ahead []*Point) (Recipe, bool) {
	type source struct {
		value  *Value
		recipe Recipe
	}
	f := p.function
	sources := append(make([]source, 0, 3+arch.MaxRegs),
		source{f.Const(0), Recipe{}}, source{f.bias, Recipe{Base: Bias}}, source{f.ThreadPointer(), Recipe{Base: ThreadPointer}})
	for reg, held := range p.state.regs {
		if held != nil {
			sources = append(sources, source{held, Recipe{Base: Input, Reg: arch.Reg(reg)}})
		}
	}
	for _, s := range sources {
		if k, ok := v.Minus(s.value); ok {
			s.recipe.Add = k
			return s.recipe, true
		}
	}
	for _, x := range p.state.slots {
		if k, ok := v.Minus(x.value); ok {
			for _, base := range []arch.Reg{f.code.arch.SP, f.code.arch.FP} {
				if offset, ok := x.addr.Minus(p.state.regs[base]); ok {
					return Recipe{Base: Input, Reg: base, Loads: []int64{offset}, Add: k}, true
				}
			}
		}
	}
	sum := v.sum()
	if load := sum.terms[0].value; sum.terms == [3]term{{load, 1}} && load.op == Load {
		if load.at == 0 || load.at == p.Addr || slices.ContainsFunc(ahead, func(q *Point) bool { return q.Addr == load.at }) {
			r, ok := p.Recipe(load.From(), ahead)
			r = r.loaded()
			r.Add = sum.k
			return r, ok
		}
	}
	for _, base := range sources {
		rest, ok := sum.plus(base.value.sum(), -1)
		for _, index := range sources[3:] {
			unit := index.value.sum()
			if !ok || unit.terms[0].value == nil {
				continue
			}
			scale := rest.terms[0].times / unit.terms[0].times
			if left, ok := rest.plus(unit, -scale); ok && left.terms[0].value == nil && scale > 0 && scale < 256 {
				base.recipe.Index, base.recipe.Scale, base.recipe.Add = index.recipe.Reg, uint8(scale), left.k
				return base.recipe, true
			}
		}
	}
	return Recipe{}, false
}
