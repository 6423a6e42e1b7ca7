package timeline

import "github.com/ortrace/ortrace/tracer/trace"

// Rerun returns what the trace says of the runs that --prove made, or nil.
func (tl *Timeline) Rerun() *trace.Rerun {
	for _, x := range tl.Extras {
		if rerun, ok := x.Event.(*trace.Rerun); ok {
			return rerun
		}
	}
	return nil
}

// Culprit places a harm in the life of the thread that did it, which is one of an
// ancestor if the harm came before a fork. Its Thread is nil if that was folded.
func (p *Process) Culprit(harm *trace.Harm) Act {
	act := Act{Time: clamp(harm.When), Stack: harm.Stack}
	for p.Forked && p.Parent != nil && act.Time < p.Start {
		p = p.Parent
	}
	for _, t := range p.Threads {
		if (t.Handle == harm.Handle || t.IsMain() && harm.Main) && t.AliveAt(act.Time) {
			act.Thread, act.Call = t, t.At(act.Time).Call
		}
	}
	return act
}
