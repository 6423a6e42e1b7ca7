package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// A sanitizer knows the stack of a free, but not when it was, nor that libc was running a destructor.
// Its stack is laid beside the recorded calls: the free belongs to the call whose function is on it.

// sanitized is a sanitizer's report with the act of the thread that it is about.
type sanitized struct {
	*trace.SanitizerReport
	act timeline.Act
	// fatal reports that the process failed because of it.
	fatal bool
}

// sanitizerReports returns the reports about the program's own acts, a fatal one first. A leak is no act.
func (p *process) sanitizerReports() []sanitized {
	var all []sanitized
	for _, x := range p.Extras {
		if r, ok := x.Event.(*trace.SanitizerReport); ok && x.Thread != nil && r.Tool != "LeakSanitizer" {
			all = append(all, sanitized{SanitizerReport: r,
				act: timeline.Act{Time: r.Time, Thread: x.Thread, Stack: r.Stack, Call: x.Call}})
		}
	}
	// TSan lets the program go on, and changes its status at the end.
	const raceStatus = 66
	for i := range all {
		r := &all[i]
		r.fatal = r.Tool == "ThreadSanitizer" && p.exited() && p.Outcome.Code == raceStatus ||
			i == len(all)-1 && p.endedIn(r.act)
	}
	slices.SortStableFunc(all, func(a, b sanitized) int { return last(!a.fatal) - last(!b.fatal) })
	return all
}

// endedIn reports a thread that failed the process, and was not seen to get any further than an act.
func (p *process) endedIn(a timeline.Act) bool {
	exitedLater := slices.ContainsFunc(p.Exits, func(e *timeline.Exit) bool {
		return e.Thread == a.Thread && e.Time > a.Time
	})
	wentOn := exitedLater || a.Call != nil && a.Call.Finished || a.Thread.Fate == timeline.Finished
	byOther := p.end != nil && p.end.Thread != nil && p.end.Thread != a.Thread
	stopped := p.exited() && p.Outcome.Code != 0 || p.Outcome.Kind == trace.OutcomeSignal && p.Outcome.Signal == sigABRT
	return stopped && !wentOn && !byOther
}

// sanitizedMisuse returns the use of freed memory that a sanitizer reported, or nil.
func (p *process) sanitizedMisuse() *misuse {
	reports := p.sanitizerReports()
	i := slices.IndexFunc(reports, func(r sanitized) bool { return r.Freed != nil && r.fatal == reports[0].fatal })
	if i < 0 {
		return nil
	}
	r := reports[i]
	m := &misuse{user: r.act, size: r.Size, report: r.SanitizerReport, survived: !r.fatal, cited: []any{r.SanitizerReport}}
	m.made = timeline.Act{Time: p.Start, Stack: r.Allocated}
	if r.Problem == "double-free" {
		m.kind = trace.HarmFreedTwice
	}
	m.culprit = timeline.Act{Time: max(r.Time-1, 0), Stack: r.Freed}
	if c := r.act.Call; c != nil {
		m.culprit.Time = max(c.Start-1, 0)
	}
	// The sanitizer numbers threads as they start, and so does the timeline. TSan's own thread has no number.
	threads := slices.DeleteFunc(slices.Clone(p.Threads), isSanitizerThread)
	numbersAgree := len(p.Groups) == 0 && !p.Forked
	known := r.Freer >= 0 && r.Freer < len(threads)
	if r.Freer == 0 || known && numbersAgree {
		m.culprit.Thread = threads[r.Freer]
	}
	if m.culprit.Thread == nil {
		return m
	}
	for _, c := range slices.Backward(m.culprit.Thread.Shutdowns) {
		if c.Time < r.Time && runs(r.Freed, c.Function) {
			m.shutdown, m.culprit.Time, m.culprit.Call = c, min(c.Time+1, r.Time), c.Call
			return m
		}
	}
	if calls := freeingCalls(m); len(calls) > 0 {
		c := calls[len(calls)-1]
		m.culprit.Call, m.culprit.Time = c, min(c.Start+1, r.Time)
		if len(calls) > 1 && !wrapped(c) {
			m.doubt(judgement("of the destructors that fit the stack, it was the latest"))
		} else if !underTeardownCall(r.Freed) {
			m.doubt(judgement("the free was in this destructor, though the sanitizer's stack does not reach that far"))
		}
	}
	return m
}

// freeingCalls returns the destructors in which a reported free may have been. A sanitizer's quick unwinder
// needs frame pointers, and misses a destructor that ends in the free. What each destructor was given then tells.
func freeingCalls(m *misuse) []*timeline.Call {
	r := m.report
	if under(r.Freed, oneOf("main")) && !underTeardownCall(r.Freed) {
		return nil
	}
	held := func(c *timeline.Call) bool {
		return r.Block != 0 && (c.Held[0] == r.Block || c.Held[1] == r.Block || c.Object.Addr == r.Block)
	}
	onStack := func(c *timeline.Call) bool { return runs(r.Freed, c.Function) }
	// The user's own call freed the block only if it got from the one place to the other.
	earlier := slices.DeleteFunc(slices.Clone(m.culprit.Thread.Calls), func(c *timeline.Call) bool {
		samePlace := innermost(r.Freed).frame == innermost(r.Stack).frame
		return c.Start > r.Time || c == m.user.Call && (samePlace || wrapped(c) || !onStack(c))
	})
	for _, fits := range []func(*timeline.Call) bool{
		func(c *timeline.Call) bool { return onStack(c) && held(c) },
		onStack,
		held,
		func(*timeline.Call) bool { return underTeardownCall(r.Freed) },
	} {
		if calls := filter(earlier, fits); len(calls) > 0 {
			return calls
		}
	}
	return nil
}

// runs reports whether a function is on a stack.
func runs(s *trace.Stack, function *trace.Location) bool {
	return function != nil && slices.ContainsFunc(locations(s), func(l *trace.Location) bool {
		return l.Module == function.Module && l.Entry == function.Addr
	})
}

// underTeardownCall reports a stack that reaches libc's call of a destructor, or TSan's.
func underTeardownCall(s *trace.Stack) bool {
	return under(s, func(name string) bool { return teardownCalls(name) || strings.Contains(name, "at_exit_") })
}

func isSanitizerThread(t *timeline.Thread) bool {
	return !t.IsMain() && strings.Contains(t.Routine.Symbol(), "BackgroundThread")
}

// sanitizerStop: a sanitizer failed the process in teardown, for something other than freed memory.
func sanitizerStop(p *process) []*draft {
	reports := p.sanitizerReports()
	// A fault that the sanitizer only caught is a crash like any other.
	stoppedTeardown := len(reports) > 0 && reports[0].fatal && p.inTeardown(reports[0].act)
	onlyCaught := p.victim != nil && p.victim.Interrupted > 0
	if !stoppedTeardown || onlyCaught {
		return nil
	}
	r := reports[0]
	d := newDraft(r, r.Tool, stablePlace(r.act.Call, firstNamed(p.agents(r.act))))
	d.class = "crash-in-teardown"
	return []*draft{d.cite(r.SanitizerReport).claims(context)}
}

// A leak check runs as an exit handler, and takes the loader's and the allocator's locks. When
// it waits, it is for a thread that is stuck already. So it comes last, and is only part of exit.

func checksLeaks(c *timeline.ThreadCapture) bool {
	return under(c.Stack, func(function string) bool { return strings.HasPrefix(function, "__lsan") })
}

func withoutLeakCheck(c *timeline.ThreadCapture) *timeline.ThreadCapture {
	if c.Call == nil || !checksLeaks(c) {
		return c
	}
	exiting := *c
	exiting.Call = nil
	return &exiting
}

// compareLeakChecks orders a thread that checks for leaks after any other that is in a teardown.
func compareLeakChecks(a, b *timeline.ThreadCapture) int {
	if !a.Phase.Teardown() || !b.Phase.Teardown() {
		return 0
	}
	return last(checksLeaks(a)) - last(checksLeaks(b))
}
