package diagnose

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/trace"
)

// stackImbalance: on i386 a stdcall or fastcall function pops its own arguments, and a cdecl
// caller pops them again. The caller then returns through the wrong slot of its stack.
func stackImbalance(p *process) []*draft {
	if p.victim == nil {
		return nil
	}
	v := p.victim
	found := evidenceOf[*trace.Imbalance](p, v.Thread)
	if len(found) == 0 {
		return nil
	}
	e := found[0]
	caller, strength := spot{}, likely
	if e.Caller != nil {
		caller, strength = innermost(&trace.Stack{Locations: []*trace.Location{e.Caller}}), upstream
	}
	name := "its caller"
	if caller.location != nil {
		name = caller.placed()
	}
	d := &draft{identity: []string{stableFunction(e.Function)}}
	d.cite(e)
	d.Title = "a callback popped arguments that its caller popped too"
	d.Summary = fmt.Sprintf("%s ends in ret %d, as a stdcall or fastcall function does, "+
		"but %s called it as cdecl on %s. "+
		"Both popped the arguments, which left the stack pointer %d bytes too high, "+
		"and the caller returned through the wrong slot. %s",
		placed(e.Function), e.Popped, name, thread(v.Thread), e.Popped, p.died())
	d.add(p.started(v.Thread))
	if v.Call != nil {
		d.add(ran(v.Call, "%s began", destructor(v.Call)))
	}
	// A worker that dies on its way out is often one that another thread is shutting down.
	for _, c := range p.captured() {
		if c.Wait.Kind == trace.WaitJoin {
			d.add(p.waits(c))
			break
		}
	}
	d.add(step(v.Thread, v.Time, caller.frame, nil, "%s returned, and popped %d bytes", function(e.Function), e.Popped))
	d.Fix = "declare the function and the pointer to it with one calling convention, and remove the cast between them."
	d.Parties = []string{e.Function.Symbol(), moduleOf(e.Function).Name(), caller.name()}
	return []*draft{p.blame(d, strength)}
}
