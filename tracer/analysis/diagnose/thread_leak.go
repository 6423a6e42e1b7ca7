package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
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
}

func (l *leak) size() int { return len(l.threads) + l.folded }

// leftUnjoined is the step in which a joinable thread finished.
func leftUnjoined(t *timeline.Thread) trace.Step {
	what := cmp.Or(routine(t), "the thread's function")
	return step(t, t.End, source(t.Entry()), nil, "%s returned, and nobody joined it", what)
}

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
		who := innermost(first.Created.Stack)
		d := &draft{Finding: hazard(), stands: true, identity: []string{who.stable()}}
		d.Title = "finished threads pile up, never joined or detached"
		d.cite(first, last)
		d.Summary = fmt.Sprintf("%s started %s that finished and were never joined or detached. Each keeps its stack.",
			creator(who, first.Created.Stack), aside(describe.Count(l.size(), "thread"), routine(first)))
		d.add(p.started(first), leftUnjoined(first), p.started(last))
		d.Fix = "join each thread, or create it detached."
		d.Parties = []string{who.name(), routine(first), who.module().Name()}
		if exhausted {
			p.ranOut(d, p.FailedThreads[len(p.FailedThreads)-1], "pthread_create")
		}
		drafts = append(drafts, d)
	}
	return drafts
}
