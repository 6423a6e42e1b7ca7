package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// concurrentExit: exit never returns, so two threads that call it overlap. Before glibc 2.41 they
// share out the handlers, which then run at the same time, and the first to finish ends the process.
func concurrentExit(p *process) []*draft {
	if len(p.Exits) < 2 {
		return nil
	}
	first := p.Exits[0]
	i := slices.IndexFunc(p.Exits, func(e *timeline.Exit) bool { return e.Thread != nil && e.Thread != first.Thread })
	if i < 0 || first.Thread == nil || !first.Thread.AliveAt(p.Exits[i].Time) {
		return nil
	}
	second := p.Exits[i]
	d := &draft{Finding: hazard(), stands: true}
	d.Title = "two threads ran exit at once"
	d.cite(first, second)
	d.identity = []string{innermost(first.Stack).stable(), innermost(second.Stack).stable()}
	slices.Sort(d.identity)
	d.Summary = fmt.Sprintf("%s called exit %s after %s had",
		capital(thread(second.Thread)), describe.Duration(second.Time-first.Time), thread(first.Thread))
	d.add(p.exiting(first), p.exiting(second))
	d.Fix = "let one thread exit, and have the others ask it to or call _exit."
	d.Parties = []string{innermost(second.Stack).name(), routine(second.Thread),
		innermost(first.Stack).name(), routine(first.Thread)}

	// The handlers to show are the one that was under way, the culprit if there is one, and the next ones.
	var shown []*timeline.Call
	busy := first.Thread.At(second.Time).Call
	if busy != nil {
		d.Summary += ", which was then in " + introduce(busy)
		shown = append(shown, busy)
	}
	d.Summary += "."
	l := p.crashLink()
	if l != nil {
		d.Summary += fmt.Sprintf(" %s %s %s on %s while %s still needed it.", capital(function(l.culprit.Function)),
			l.verb(), declared(l.subject()), briefly(l.culprit.Thread), briefly(p.victim.Thread))
		d.Summary += l.because()
		d.cite(l)
		shown = append(shown, l.culprit)
	}
	if p.victim != nil && p.victim.Call != nil {
		shown = append(shown, p.victim.Call)
	}
	theirs := slices.IndexFunc(second.Thread.Calls, func(c *timeline.Call) bool {
		return c.Start >= second.Time && c.Kind != trace.TLSDestructor
	})
	if theirs >= 0 {
		shown = append(shown, second.Thread.Calls[theirs])
	}
	for i, c := range shown {
		if !slices.Contains(shown[:i], c) {
			d.add(ran(c, "%s began", destructor(c)))
			d.Parties = append(d.Parties, callParties(c)...)
		}
	}
	waits := p.end.Of(second.Thread)
	switch {
	case theirs < 0 && waits != nil && waits.Wait.Kind != trace.WaitNone && waits.Wait.Kind != trace.WaitSyscall:
		d.Severity = trace.SeverityNote
		d.Summary += " This libc made the second wait, which older ones do not."
	case p.victim != nil:
		d.cite(judgement("the crash came of the two exits"))
		d.Summary += " " + p.died()
		p.blame(d, upstream)
	case busy != nil && !busy.Finished:
		d.Summary += fmt.Sprintf(" The process ended with %s unfinished.", function(busy.Function))
	default:
		d.Summary += " The two shared out the exit handlers, whose order no longer held."
	}
	return []*draft{d}
}
