package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// twoShutdowns is two calls that ended the same library or handle.
type twoShutdowns struct {
	first, second *timeline.ShutdownCall
	wholeLibrary  bool
	// byOwner reports that the first ended another handle, which is taken to have owned that of the second.
	byOwner bool
}

// secondShutdown: the victim crashed in a shutdown call, and an earlier one had ended the same library or handle.
func secondShutdown(p *process) *draft {
	if p.victim == nil {
		return nil
	}
	for second := p.victim.Thread.ShutdownAt(p.victim.Time); second != nil; second = second.Parent {
		for _, first := range slices.Backward(p.Shutdowns) {
			if first.Time < second.Time && p.endedTheSame(first, second) {
				return p.blame(p.twiceShutDown(twoShutdowns{first: first, second: second}), upstream)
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
			return p.blame(p.twiceShutDown(twoShutdowns{first: first, second: second, byOwner: true}), possible)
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
	stale := cmp.Or(p.stale(first), &trace.Stale{})
	return p.takesHandle(first) && first.Handle.Addr == second.Handle.Addr && p.handleGone(first, stale)
}

func (p *process) twiceShutDown(f twoShutdowns) *draft {
	f.wholeLibrary = p.endsLibrary(f.second)
	d := newDraft(f, stableFunction(f.second.Function), firstOf(p.callers(f.second)).stable())
	return d.cite(f.first, f.second, judgement("the two calls ended the same thing, and nothing had started it again"))
}
