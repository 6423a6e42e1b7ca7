package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// twoExits is a call of exit while another thread's was under way.
type twoExits struct {
	first, second *timeline.Exit
	// busy is the handler that the first was in by then, and taken the next that the second ran. Either may be nil.
	busy, taken *timeline.Call
	// link is what one of them tore down under the other, or nil.
	link *link
	// queued reports that libc made the second wait.
	queued bool
}

// concurrentExit: exit never returns, so two threads that call it overlap. Before glibc 2.41 they
// share out the handlers, which then run at the same time, and the first to finish ends the process.
func concurrentExit(p *process) []*draft {
	if len(p.Exits) < 2 {
		return nil
	}
	first := p.Exits[0]
	second := find(p.Exits, func(e *timeline.Exit) bool { return e.Thread != nil && e.Thread != first.Thread })
	if second == nil || first.Thread == nil || !first.Thread.AliveAt(second.Time) {
		return nil
	}
	f := twoExits{first: first, second: second, busy: first.Thread.At(second.Time).Call, link: p.crashLink()}
	f.taken = find(second.Thread.Calls, func(c *timeline.Call) bool {
		return c.Start >= second.Time && c.Kind != trace.TLSDestructor
	})
	if c := p.end.Of(second.Thread); c != nil && f.taken == nil {
		f.queued = c.Wait.Kind != trace.WaitNone && c.Wait.Kind != trace.WaitSyscall
	}
	d := newDraft(f, innermost(first.Stack).stable(), innermost(second.Stack).stable())
	slices.Sort(d.identity)
	d.cite(first, second).standsAs(trace.SeverityWarning)
	if f.link != nil {
		d.cite(f.link)
	}
	if f.queued {
		d.standsAs(trace.SeverityNote)
	} else if p.victim != nil {
		p.blame(d.cite(judgement("the crash came of the two exits")), upstream)
	}
	return []*draft{d}
}
