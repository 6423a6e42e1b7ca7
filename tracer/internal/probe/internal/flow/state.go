package flow

import (
	"cmp"
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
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

// state is what is known at one instruction. Copies share slots, which is never changed in place.
type state struct {
	regs  []*Value
	slots []slot
	// flags is the comparison that a branch on equality would test.
	flags Test
}

// slot is a word on the stack. Calls are taken to leave it alone.
type slot struct{ addr, value *Value }

// place is a slot, or a register if slot is nil.
type place struct {
	reg  arch.Reg
	slot *Value
}

func (s *state) copy(from *state) {
	s.regs = append(s.regs[:0], from.regs...)
	s.slots, s.flags = from.slots, from.flags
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
			if !yield(place{reg: arch.Reg(reg)}, v) {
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

func (c *Code) analyse(entry uint64, limit int) *Function {
	f := &Function{Entry: entry, code: c, arch: c.arch}
	f.connect(c.discover(entry, limit))
	f.values = make(map[node]*Value, len(f.Points)*3/2)
	f.bias = f.intern(node{op: Bias})
	if c.lo != 0 && c.binary.Soname() == "" {
		// A program that is not position-independent has addresses as plain constants.
		f.bias = f.Const(0)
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
		s.regs = append(s.regs, f.derived(Input, 0, int64(reg), nil, nil))
	}
	onStack := func(offset int64) *Value {
		s.slots = append(s.slots, slot{f.Plus(s.regs[a.SP], offset), f.derived(Input, 0, -1-offset, nil, nil)})
		return s.slots[len(s.slots)-1].value
	}
	if a.Link == arch.NoReg {
		f.returnAddress = onStack(0)
	} else {
		f.returnAddress = s.regs[a.Link]
	}
	for i := len(a.Args); i < maxArguments; i++ {
		onStack(a.Pushed() + a.StackArg(i))
	}
	f.blocks[0].preds[0].out = *s

	room := make([]*Value, len(f.Points)*len(s.regs))
	for i, p := range f.Points {
		p.state.regs = room[i*len(s.regs):]
	}
}

// evaluate runs every block once.
func (f *Function) evaluate() {
	var merges []*Value
	for _, b := range f.blocks {
		b.in.copy(&b.preds[0].out)
		if len(b.preds) > 1 {
			merges = f.merge(b, merges)
		}
		b.out.copy(&b.in)
		for _, p := range b.points {
			p.state.copy(&b.out)
			step{f, p, &b.out}.run()
		}
	}
	for _, m := range merges {
		at, missing := place{arch.Reg(m.k), m.terms[0].value}, f.derived(Mixed, m.at, 0, nil, nil)
		m.inputs = m.inputs[:0]
		for _, pred := range m.block.preds {
			m.inputs = append(m.inputs, cmp.Or(pred.out.get(at), missing))
		}
	}
}

// merge makes the state at the start of b from that of its first predecessor, and adds the Merges to a list.
func (f *Function) merge(b *block, merges []*Value) []*Value {
	first := &b.preds[0].out
	b.in.slots, b.in.flags = make([]slot, 0, len(first.slots)), Test{}
	for at, v := range first.places() {
		differs, lost := slices.Contains(b.loops, at), false
		for _, pred := range b.preds[1:] {
			if pred.order < b.order {
				other := pred.out.get(at)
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
			b.in.regs[at.reg] = v
		} else {
			b.in.slots = append(b.in.slots, slot{at.slot, v})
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
			for at, v := range b.in.places() {
				if pred.out.get(at) != v && !slices.Contains(b.loops, at) {
					b.loops, learnt = append(b.loops, at), true
				}
			}
		}
	}
	return learnt
}
