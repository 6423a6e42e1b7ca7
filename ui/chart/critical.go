package chart

import (
	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

// placeCritical gives a process that was slow to stop a lane with its critical path.
func (b *builder) placeCritical(p *timeline.Process, process int) {
	if p.Stopping() < stopping.Slow || stopping.Crashed(p.Final()) {
		return
	}
	index, took := len(b.Lanes), describe.Duration(p.Stopping())
	b.Lanes = append(b.Lanes, Lane{Section: process, Label: b.text("Critical path"), Detail: b.text(took)})
	b.deferred = append(b.deferred, func() { b.fillCritical(p, &b.Lanes[index]) })
}

// fillCritical makes an item of each run of steps in one place of one thread, and marks it on that thread's lane.
func (b *builder) fillCritical(p *timeline.Process, lane *Lane) {
	path := b.paths.Of(p)
	summary := stopping.Account(path).Sentence()
	lane.Note = b.note(0, Origin{}, "Stopping", describe.Duration(p.Stopping()), "Longest", summary)
	var run []stopping.Step
	for s := range stopping.Leaves(path) {
		if n := len(run) - 1; n >= 0 && !continues(run[n], s) {
			b.addCritical(p, lane, run)
			run = run[:0]
		}
		s.Awaited = nil
		run = append(run, s)
	}
	if len(run) > 0 {
		b.addCritical(p, lane, run)
		lane.Start, lane.End = lane.Bar[0].Start, lane.Bar[len(lane.Bar)-1].End
	}
}

func continues(s, next stopping.Step) bool {
	samePlace := s.Thread == next.Thread && s.Call == next.Call && s.Function() == next.Function()
	samePhase := s.Call != nil || s.Phase == next.Phase && s.Kernel == next.Kernel
	return samePlace && samePhase && s.End == next.Start
}

func (b *builder) addCritical(p *timeline.Process, lane *Lane, run []stopping.Step) {
	first, last := run[0], run[len(run)-1]
	name, place := stopping.Who(first.Thread, p), stopping.Account(run).Parts[0]
	if where, _ := place.Hot(); where != "" {
		name += ": " + where
	} else if first.Thread == p.Stopper() && first.Span.Join == nil {
		name = place.Text
	}
	// The stack shown is one from the end of the heaviest branch.
	for len(place.Parts) > 0 {
		place = place.Parts[0]
	}
	note := b.note(b.stack(place.Step.Stack()), Origin{}, "Thread", stopping.Who(first.Thread, p), "In", first.Place())
	lane.Bar = append(lane.Bar, Item{first.Start, last.End, b.text(name), note, kindCritical})
	if own := b.lane(first.Thread); own != None && !first.Kernel {
		if n := len(b.Critical) - 1; n >= 0 && b.Critical[n].Lane == own && b.Critical[n].To == first.Start {
			b.Critical[n].To = last.End
		} else {
			b.Critical = append(b.Critical, Focus{first.Start, last.End, own})
		}
	}
}
