package diagnose

import (
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// outlivedStatic is a use of what another thread's destructor had torn down.
type outlivedStatic struct{ *link }

// threadOutlivesStatics: exit does not stop the other threads. They run on while the
// handlers destroy the statics, and one that uses a static in that time crashes.
func threadOutlivesStatics(p *process) []*draft {
	l := p.crashLink()
	if l == nil {
		if p.victim != nil && p.victim.Phase < timeline.ExitHandlers {
			return []*draft{afterLibraryHandlers(p)}
		}
		return idleInRuins(p)
	}
	if l.culprit.Thread == p.victim.Thread {
		return nil
	}
	return []*draft{p.blameLink(outlivedStatic{l}, l, stableFunction(p.victim.Thread.Entry()))}
}

// idleThread is a thread that still waited inside the object of a finished destructor.
type idleThread struct {
	waiter     *timeline.ThreadCapture
	destructor *timeline.Call
}

// idleInRuins notes the threads that were waiting inside a destroyed object when the process ended. They never woke.
func idleInRuins(p *process) []*draft {
	if !p.exited() || p.end == nil || p.end.Thread == nil {
		return nil
	}
	waiters := map[place][]*timeline.ThreadCapture{}
	for _, c := range p.captured() {
		if v := c.Wait.On.Variable; v != nil && !v.TLS && c.Thread != p.end.Thread {
			waiters[placeOf(v)] = append(waiters[placeOf(v)], c)
		}
	}
	var drafts []*draft
	for _, call := range p.end.Thread.Calls {
		v := call.Object.Variable
		destroyedStatic := v != nil && call.Finished && call.Kind == trace.ExitHandler
		if !destroyedStatic || len(waiters[placeOf(v)]) == 0 {
			continue
		}
		idle := waiters[placeOf(v)]
		d := newDraft(idleThread{idle[0], call}, stableData(call.Object), stableFunction(idle[0].Thread.Entry()))
		d.count = len(idle)
		drafts = append(drafts, d.cite(call, idle[0]).standsAs(trace.SeverityNote))
	}
	return drafts
}
