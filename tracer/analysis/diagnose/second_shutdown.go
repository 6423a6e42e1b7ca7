package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// secondShutdown: the victim crashed in a shutdown call, and an earlier one had ended the same library or handle.
func secondShutdown(p *process) *draft {
	if p.victim == nil {
		return nil
	}
	for second := p.victim.Thread.ShutdownAt(p.victim.Time); second != nil; second = second.Parent {
		for _, first := range slices.Backward(p.Shutdowns) {
			if first.Time < second.Time && p.endedTheSame(first, second) {
				return p.blame(p.twiceShutDown(first, second), upstream)
			}
		}
	}
	return p.closedAfterItsOwner()
}

// closedAfterItsOwner: the victim aborted in a call whose handle was already free, and an earlier
// call may have owned that.
func (p *process) closedAfterItsOwner() *draft {
	second := p.victim.Thread.ShutdownAt(p.victim.Time)
	if second == nil || p.end.Signal != sigABRT {
		return nil
	}
	if stale := p.stale(second); stale == nil || !stale.Freed {
		return nil
	}
	for _, first := range slices.Backward(p.Shutdowns) {
		if first.Finished && moduleOf(first.Function) == moduleOf(second.Function) && p.mayHaveOwned(first) {
			d := p.twiceShutDown(first, second)
			d.Summary = fmt.Sprintf("%s called %s on a handle that was already free. "+
				"It most likely went with its owner, when %s called %s. %s",
				capital(p.shutter(second)), function(second.Function), p.shutter(first), function(first.Function), p.died())
			d.Fix = "end the handle before its owner, or leave it to the owner."
			return p.blame(d, possible)
		}
	}
	return nil
}

func (p *process) endedTheSame(first, second *timeline.ShutdownCall) bool {
	library := moduleOf(second.Function)
	if library == nil || moduleOf(first.Function) != library || first.Thread == second.Thread && !first.Finished {
		return false
	}
	if p.endsLibrary(second) {
		return codeOf(first.Function) == codeOf(second.Function) && !p.restarted(first)
	}
	// A call may end something else that it reaches through the handle, as luaL_unref does.
	if effect, _ := p.effect(second.Function); first.Kind != second.Kind && effect.Argument&trace.AccessFree == 0 {
		return false
	}
	stale := p.stale(first)
	if stale == nil {
		stale = &trace.Stale{}
	}
	return p.takesHandle(first) && first.Handle.Addr == second.Handle.Addr && p.handleGone(first, stale)
}

func (p *process) twiceShutDown(first, second *timeline.ShutdownCall) *draft {
	library := second.Function.Module
	d := &draft{identity: []string{stableFunction(second.Function), firstOf(p.callers(second)).stable()}}
	d.cite(first, second, judgement("the two calls ended the same thing, and nothing had started it again"))
	d.Title, d.Fix = "a library was shut down twice", "shut it down in one place, or remember that it is down."
	what := "shut " + library.Name() + " down"
	if !p.endsLibrary(second) {
		d.Title, d.Fix = "one handle was closed twice",
			"give the handle one owner, and clear each copy of it when it is closed."
		what = "closed the same handle"
	}
	if first.Call == nil && second.Call != nil {
		what += " by hand"
	}
	who := p.shutter(second)
	if !second.Thread.IsMain() {
		who = fmt.Sprintf("On %s, %s", thread(second.Thread), who)
	}
	d.Summary = fmt.Sprintf("%s called %s %s after %s had %s with %s. %s", capital(who), function(second.Function),
		describe.Duration(second.Time-first.Time), p.shutter(first), what, function(first.Function), p.died())
	d.add(p.shutdownStep(first, ""), p.shutdownStep(second, ", a second time"))
	if second.Call != nil {
		d.add(p.began(second.Call))
	}
	d.Parties = []string{second.Function.Symbol(), firstOf(p.callers(second)).frame.Function, library.Name()}
	return d
}
