package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// joinableThreadDestroyed: the destructor of std::thread calls std::terminate unless the thread
// has been joined or detached, even if it finished long ago.
func joinableThreadDestroyed(p *process) []*draft {
	if p.victim == nil || p.end.Signal != sigABRT || p.selfJoin() != nil {
		return nil
	}
	v := p.victim
	byName := under(v.Stack, oneOf("std::thread::~thread", "std::__1::thread::~thread", "std::thread::operator="))
	holders := evidenceOf[*trace.Holder](p, v.Thread)
	slices.SortStableFunc(holders, func(a, b *trace.Holder) int { return cmp.Compare(a.Route, b.Route) })
	holders = slices.DeleteFunc(holders, func(h *trace.Holder) bool {
		t := p.ThreadAt(h.Target, v.Time)
		return t == nil || t.Detached
	})
	// An object that holds a thread may end in terminate for another reason, such as an exception.
	tested := len(holders) > 0 && holders[0].Route == trace.RouteOperand
	if !byName && !tested && (len(holders) == 0 || p.thrown() != nil) {
		return nil
	}
	d := &draft{}
	d.Title = "a std::thread was destroyed before it was joined"
	where := cmp.Or(innermost(v.Stack).placed(), "the program")
	d.identity = []string{innermost(v.Stack).stable()}
	if c := v.Call; c != nil {
		where, d.identity = introduce(c), []string{stableCall(c)}
		d.add(p.began(c), ran(c, "%s began", destructor(c)))
		d.Parties = callParties(c)
	}
	held, container := "its thread", "a std::thread"
	if len(holders) > 0 {
		h := holders[0]
		t := p.ThreadAt(h.Target, v.Time)
		held = thread(t)
		d.cite(h)
		if h.Data.Variable != nil && (v.Call == nil || v.Call.Object.Variable == nil) {
			container += " in " + declared(h.Data)
		}
		d.add(p.started(t))
		if !t.AliveAt(v.Time) {
			d.add(step(t, t.End, trace.Frame{}, nil, "%s returned, and nobody joined it", cmp.Or(routine(t), "the thread's function")))
		}
		d.Parties = append(append(d.Parties, dataParties(h.Data)...), routine(t))
	}
	if !v.Thread.IsMain() {
		where = fmt.Sprintf("On %s, %s", thread(v.Thread), where)
	}
	d.Summary = fmt.Sprintf("%s destroyed %s although %s had been neither joined nor detached, so the C++ library called std::terminate. The process died there with SIGABRT.",
		capital(where), container, held)
	d.Fix = "stop and join the thread in its owner's destructor, or use std::jthread."
	return []*draft{p.blame(d, direct)}
}
