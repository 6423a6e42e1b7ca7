package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// piledThreads is the number of threads that must lie finished and unjoined while their site goes on creating.
// A pool that is abandoned at exit has none.
const piledThreads = 8

// manyThreads is a pile however it came about.
const manyThreads = 48

// leak is the threads of one creating site that finished and were never joined or detached.
type leak struct {
	threads []*timeline.Thread
	// folded counts those that the timeline no longer holds.
	folded int
	// shortage is nil unless no further thread could be created.
	shortage *shortage
}

func (l *leak) size() int { return len(l.threads) + l.folded }

// threadLeak: a joinable thread keeps its stack after it has finished, until it is joined or detached.
func threadLeak(p *process) []*draft {
	var leaks []*leak
	bySite, byStack := map[timeline.Place]*leak{}, map[*trace.Stack]*leak{}
	of := func(stack *trace.Stack) *leak {
		if byStack[stack] == nil {
			s := timeline.PlaceInAnyBuild(innermost(stack).location)
			if bySite[s] == nil {
				bySite[s] = &leak{}
				leaks = append(leaks, bySite[s])
			}
			byStack[stack] = bySite[s]
		}
		return byStack[stack]
	}
	for _, t := range p.Threads {
		if t.Unjoined() && !t.Recovered && t.Created.Stack != nil {
			l := of(t.Created.Stack)
			l.threads = append(l.threads, t)
		}
	}
	for _, g := range p.Groups {
		of(g.Stack).folded += g.Unjoined
	}
	slices.SortStableFunc(leaks, func(a, b *leak) int { return b.size() - a.size() })
	var drafts []*draft
	for i, l := range leaks {
		if len(l.threads) == 0 || p.blind(l.threads[0].Start) {
			continue
		}
		first, last := l.threads[0], l.threads[len(l.threads)-1]
		piled := l.folded
		for _, t := range l.threads {
			if t.End <= last.Start {
				piled++
			}
		}
		// Until a process has run to its end, it may yet join them all at once.
		exhausted := i == 0 && len(p.FailedThreads) > 0 && l.size() >= piledThreads/2 && l.size() > len(p.captured())
		over := p.exited() || p.Outcome.Kind == trace.OutcomeDetached && piled >= 100*piledThreads
		if !exhausted && (!over || piled < piledThreads && l.size() < manyThreads) {
			continue
		}
		d := newDraft(l, innermost(first.Created.Stack).stable()).cite(first, last).standsAs(trace.SeverityWarning)
		if exhausted {
			l.shortage = p.ranOut(d, p.FailedThreads)
		}
		drafts = append(drafts, d)
	}
	return drafts
}
