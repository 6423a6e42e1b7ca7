package ssa

import (
	"cmp"
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
)

// Values are found by running the blocks in order. Where paths meet, a place on which they disagree gets a Merge. A
// loop's way back has not been run by then, so the first pass assumes that loops change nothing. Each place that proves
// this wrong is noted at the loop's head, and gets a Merge in the next pass. Compiled code settles in two or three.

const (
	// maxPasses is for code that is not a compiler's, in which the stack's places can change for ever.
	maxPasses = 16
	// maxArguments is how many arguments are modelled.
	maxArguments = 6
)

// place is a slot, or a register if slot is nil.
type place struct {
	reg  arch.Reg
	slot *Value
}

func (at place) in(s *flow.State[*Value]) *Value {
	if at.slot == nil {
		return s.Regs[at.reg]
	}
	if x := s.Slot(at.slot); x != nil {
		return x.Value
	}
	return nil
}

// assign copies a state into the room that another has for its registers. They share Slots, which is never
// changed in place.
func assign(to, from *flow.State[*Value]) {
	to.Regs = append(to.Regs[:0], from.Regs...)
	to.Slots, to.Flags = from.Slots, from.Flags
}

func places(s *flow.State[*Value]) iter.Seq2[place, *Value] {
	return func(yield func(place, *Value) bool) {
		for reg, v := range s.Regs {
			if !yield(place{reg: arch.Reg(reg)}, v) {
				return
			}
		}
		for _, x := range s.Slots {
			if !yield(place{slot: x.Addr}, x.Value) {
				return
			}
		}
	}
}

func (c *Code) analyse(graph []*flow.Node) *Function {
	f := &Function{Entry: graph[0].Addr, code: c, arch: c.arch}
	f.connect(graph)
	f.values = make(map[node]*Value, len(f.Points)*3/2)
	f.zero, f.bias = f.Const(0), f.intern(node{op: Bias})
	if c.lo != 0 && c.binary.Soname() == "" {
		// A program that is not position-independent has addresses as plain constants.
		f.bias = f.zero
	}
	f.enter()
	for range maxPasses {
		f.evaluate()
		if !f.learnLoops() {
			break
		}
	}
	return f
}

// enter makes the state at the entry, and room for the registers of all others in one allocation.
func (f *Function) enter() {
	a, s := f.arch, &f.start
	for reg := range a.PC {
		s.Regs = append(s.Regs, f.derived(Input, 0, int64(reg), nil, nil))
	}
	onStack := func(offset int64) *Value {
		v := f.derived(Input, 0, -1-offset, nil, nil)
		s.Slots = append(s.Slots, flow.Slot[*Value]{Addr: f.Plus(s.Regs[a.SP], offset), Value: v})
		return v
	}
	if a.Link == arch.NoReg {
		f.returnAddress = onStack(0)
	} else {
		f.returnAddress = s.Regs[a.Link]
	}
	for i := len(a.Args); i < maxArguments; i++ {
		onStack(a.Pushed() + a.StackArg(i))
	}
	f.blocks[0].preds[0].out = *s

	room := make([]*Value, len(f.Points)*len(s.Regs))
	for i, p := range f.Points {
		p.state.Regs = room[i*len(s.Regs):]
	}
}

// evaluate runs every block once.
func (f *Function) evaluate() {
	m := &machine{Function: f}
	m.Domain, m.MinSize = m, intSize
	var merges []*Value
	for _, b := range f.blocks {
		assign(&b.in, &b.preds[0].out)
		if len(b.preds) > 1 {
			merges = f.merge(b, merges)
		}
		assign(&m.State, &b.in)
		for _, p := range b.points {
			assign(&p.state, &m.State)
			m.step(p)
		}
		assign(&b.out, &m.State)
	}
	for _, v := range merges {
		at, missing := place{arch.Reg(v.k), v.terms[0].value}, f.derived(Mixed, v.at, 0, nil, nil)
		v.inputs = v.inputs[:0]
		for _, pred := range v.block.preds {
			v.inputs = append(v.inputs, cmp.Or(at.in(&pred.out), missing))
		}
	}
}

// merge makes the state at the start of b from that of its first predecessor, and adds the Merges to a list.
func (f *Function) merge(b *block, merges []*Value) []*Value {
	first := &b.preds[0].out
	b.in.Slots, b.in.Flags = make([]flow.Slot[*Value], 0, len(first.Slots)), flow.Flags[*Value]{}
	for at, v := range places(first) {
		differs, lost := slices.Contains(b.loops, at), false
		for _, pred := range b.preds[1:] {
			if pred.order < b.order {
				other := at.in(&pred.out)
				differs, lost = differs || other != v, lost || other == nil
			}
		}
		if lost {
			continue
		}
		if differs {
			v = f.derived(Merge, b.points[0].Addr, int64(at.reg), at.slot, nil)
			v.block, merges = b, append(merges, v)
		}
		if at.slot == nil {
			b.in.Regs[at.reg] = v
		} else {
			b.in.Slots = append(b.in.Slots, flow.Slot[*Value]{Addr: at.slot, Value: v})
		}
	}
	return merges
}

// learnLoops notes the places that a loop has changed against the assumption, and reports whether there were any.
func (f *Function) learnLoops() (learnt bool) {
	for _, b := range f.blocks {
		for _, pred := range b.preds {
			if pred.order < b.order {
				continue
			}
			for at, v := range places(&b.in) {
				if at.in(&pred.out) != v && !slices.Contains(b.loops, at) {
					b.loops, learnt = append(b.loops, at), true
				}
			}
		}
	}
	return learnt
}
