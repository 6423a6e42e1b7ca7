package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// teardownCrash is a crash during a teardown, which may be another thread's.
type teardownCrash struct {
	tearing *timeline.ThreadCapture
	// selfJoin is the victim's attempt to join itself, or nil.
	selfJoin *timeline.Join
}

// crashInTeardown: a thread crashed while it or another was tearing down. This says
// where teardown had got to, and is the finding only when no rule names a cause.
func crashInTeardown(p *process) []*draft {
	if p.victim == nil {
		return []*draft{crashUnseen(p)}
	}
	v, join := p.victim, p.selfJoin()
	if join != nil && !p.tearsDown(v) {
		return []*draft{p.joinedInDestructor(join)}
	}
	tearing := v
	if !p.tearsDown(v) {
		// Another thread's own destructors are no reason for this one to crash, once they are over.
		tearing = find(p.captured(), func(c *timeline.ThreadCapture) bool {
			return p.tearsDown(c) && (c.Call != nil || c.Phase >= timeline.ExitHandlers)
		})
	}
	if tearing == nil {
		return []*draft{crashInWorkerCleanup(p)}
	}
	d := newDraft(teardownCrash{tearing, join}, stableCall(v.Call)).cite(p.end, tearing)
	if v.Call == nil {
		d.identity = append(d.identity, innermost(v.Stack).stable())
	}
	if join != nil {
		return []*draft{p.blame(d.cite(join), likely)}
	}
	return []*draft{p.blame(d, context)}
}

// selfJoin returns the victim's attempt to join itself in what it is still running, if it aborted after one.
func (p *process) selfJoin() *timeline.Join {
	v := p.victim
	if len(v.Thread.Joins) == 0 || p.end.Signal != sigABRT {
		return nil
	}
	j := v.Thread.Joins[len(v.Thread.Joins)-1]
	// Outside libc's destructors, only the stack shows that the abort is still in the function that joined.
	joiner := func(s spot) bool { return s.name() == innermost(j.Stack).name() }
	stillThere := v.Call != nil || slices.ContainsFunc(p.failing(), joiner)
	if j.Target != v.Thread || j.Call != v.Call || !stillThere {
		return nil
	}
	return j
}

// selfJoin is a thread's attempt to join itself, in the destructor of an object that is not libc's to destroy.
type selfJoin struct{ *timeline.Join }

// joinedInDestructor: a thread dropped the last reference to the object that owns it, whose cleanup then joined it.
func (p *process) joinedInDestructor(j *timeline.Join) *draft {
	if !slices.ContainsFunc(allFrames(j.Stack), isCleanup) {
		return nil
	}
	d := newDraft(selfJoin{j}, "self", firstOf(spots(locations(j.Stack))).stable())
	return p.blame(d.cite(j, judgement("the abort came of the failed join")), likely)
}

// tearsDown reports a captured thread in a teardown phase. One whose return from dlclose may have been lost
// needs its stack to agree.
func (p *process) tearsDown(c *timeline.ThreadCapture) bool {
	if c.Phase == timeline.InDlclose && p.blind(c.Thread.Phases[len(c.Thread.Phases)-1].Start) {
		return under(c.Stack, oneOf("dlclose"))
	}
	return c.Phase.Teardown()
}

// unseenCrash is a crash in exit of which there is no capture. Only the destructor that never returned
// is known, if there is one.
type unseenCrash struct {
	exit    *timeline.Exit
	running *timeline.Call
}

func crashUnseen(p *process) *draft {
	crashed := p.Outcome.Kind == trace.OutcomeSignal && slices.Contains(crashSignals, p.Outcome.Signal)
	if !crashed || len(p.Exits) == 0 || p.Exits[0].Thread == nil {
		return nil
	}
	exit, where := p.Exits[0], stableName(p.FileName())
	running := exit.Thread.At(exit.Thread.End).Call
	if running != nil {
		where = stableCall(running)
	}
	return newDraft(unseenCrash{exit, running}, where).cite(p.Outcome, exit).claims(context)
}

// workerCrash is a crash in or under a forked worker's clean-up.
type workerCrash struct{ cleanup spot }

// crashInWorkerCleanup: a forked worker leaves through _exit, so its clean-up is in no phase of teardown, and
// its parent often ends well whatever became of it. Only the name of a function shows what the worker was doing.
func crashInWorkerCleanup(p *process) *draft {
	cleanup, sign := p.stopFunction(p.victim)
	if !p.Forked || sign != inStopFunction {
		return nil
	}
	d := newDraft(workerCrash{cleanup}, cleanup.stable(), innermost(p.victim.Stack).stable())
	return p.blame(d.cite(judgement("a function of that name is part of the worker's teardown")), context)
}
