package disasm

import (
	"iter"
	"slices"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/insn"
)

// maxRewind is how many instructions Rewind goes back.
const maxRewind = 24

// Rewind tells where the operands and the target of a thread's instruction came from, where the reading of the whole
// function has lost track. It steps back along the only way to the instruction, and runs from there with the thread's
// real registers, but for those that the run overwrites. It yields a site for each step, so later ones have longer
// chains of loads.
func (s *Site) Rewind(regs *arch.Regs) iter.Seq[*Site] {
	return func(yield func(*Site) bool) {
		for way := []uint64{s.PC}; len(way) < maxRewind; {
			f, before := s.step.newFlow(s.Entry, 0), way[:len(way)-1]
			f.concrete = true
			trial := f.realState(regs, 0)
			if !f.replay(trial, before) {
				return
			}
			now := f.realState(regs, trial.fresh|1<<f.arch.SP)
			f.replay(now, before)
			f.pc = s.PC
			step{f, now, new(f.decoder.Decode(f.code, s.PC))}.observe()
			pc, ok := s.step.onlyBefore(way[0])
			if !yield(f.site) || !ok {
				return
			}
			way = slices.Insert(way, 0, pc)
		}
	}
}

// onlyBefore returns the instruction before one that nothing else leads to.
func (f *flow) onlyBefore(pc uint64) (before uint64, ok bool) {
	ways := 0
	for from, n := range f.nodes {
		if slices.Contains(n.next, pc) {
			before = from
			ways++
		}
	}
	return before, ways == 1
}

// realState has the registers that are known, other than the lost ones.
func (f *flow) realState(regs *arch.Regs, lost regSet) *state {
	s := &state{regs: make([]Value, f.arch.PC)}
	for reg := range f.arch.PC {
		s.regs[reg] = unknown
		if n, ok := regs.Get(reg); ok && !lost.has(reg) {
			s.regs[reg] = Number(n)
		}
	}
	return s
}

// replay applies some instructions, and reports false if one of them is a call.
func (f *flow) replay(s *state, way []uint64) bool {
	for _, f.pc = range way {
		e := step{f, s, new(f.decoder.Decode(f.code, f.pc))}
		if e.in.Kind == insn.Invalid || e.calls() {
			return false
		}
		e.applyEffects()
	}
	return true
}
