package diagnose

import "github.com/ortrace/ortrace/tracer/trace"

// imbalance is a function that popped its arguments, with a caller that did so too. That may be zero.
type imbalance struct {
	*trace.Imbalance
	caller spot
}

// stackImbalance: on i386 a stdcall or fastcall function pops its own arguments, and a cdecl
// caller pops them again. The caller then returns through the wrong slot of its stack.
func stackImbalance(p *process) []*draft {
	if p.victim == nil {
		return nil
	}
	e := firstOf(evidenceOf[*trace.Imbalance](p, p.victim.Thread))
	if e == nil {
		return nil
	}
	strength := likely
	if e.Caller != nil {
		strength = upstream
	}
	d := newDraft(imbalance{e, innermostOf(e.Caller)}, stableFunction(e.Function))
	return []*draft{p.blame(d.cite(e), strength)}
}
