package disasm

import (
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/flow"
)

// maxRewind is how many instructions Rewind goes back.
const maxRewind = 24

// Rewind tells where the operands and the target of a thread's instruction came from, where the reading of the whole
// function has lost track. It steps back along the only way to the instruction, and runs from there with the thread's
// real registers, but for those that the run overwrites. It yields a site for each step, so later ones have longer
// chains of loads.
func (s *Site) Rewind(regs *arch.Regs) iter.Seq[*Site] {
	return func(yield func(*Site) bool) {
		for way := []*flow.Node{s.machine.walk.At(s.PC)}; len(way) < maxRewind; {
			f, before := s.machine.newReading(s.Entry, 0), way[:len(way)-1]
			f.concrete = true
			trial := f.realMachine(regs, 0)
			if !trial.replay(before) {
				return
			}
			now := f.realMachine(regs, trial.fresh|1<<f.arch.SP)
			now.replay(before)
			now.in = s.machine.in
			now.observe()
			if !yield(f.site) || len(way[0].Preds) != 1 {
				return
			}
			way = slices.Insert(way, 0, way[0].Preds[0])
		}
	}
}

// realMachine has the registers that are known, other than the lost ones.
func (f *reading) realMachine(regs *arch.Regs, lost arch.RegSet) *machine {
	m := f.newMachine()
	for reg := range f.arch.PC {
		m.Regs[reg] = unknown
		if n, ok := regs.Get(reg); ok && !lost.Has(reg) {
			m.Regs[reg] = Number(n)
		}
	}
	return m
}

// replay applies some instructions, and reports false if one of them is a call.
func (m *machine) replay(way []*flow.Node) bool {
	for _, n := range way {
		if n.Calls() {
			return false
		}
		m.in = n.Inst
		m.Run(n.Inst)
	}
	return true
}
