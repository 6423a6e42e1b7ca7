package diagnose

import (
	"cmp"
	"fmt"

	"github.com/ortrace/ortrace/tracer/trace"
)

// symbolClash: the loader binds every use of a name to the first module that exports it.
// A module with a different definition of its own then runs the other's code on its own data.
func symbolClash(p *process) []*draft {
	if p.victim == nil {
		return nil
	}
	var drafts []*draft
	for _, b := range evidenceOf[*trace.Binding](p, p.victim.Thread) {
		own, bound := moduleOf(b.Own).Name(), moduleOf(b.Bound).Name()
		name := short(b.Symbol)
		// One inline function comes out differently under two sets of flags, and healthy programs are full of those.
		strength := upstream
		if a, z := source(b.Own), source(b.Bound); isPlumbing(trace.Frame{Function: b.Symbol}) || allocator(b.Symbol) {
			continue
		} else if a.File != "" && a.File == z.File && a.Line == z.Line {
			strength = possible
		}
		d := &draft{identity: []string{stableName(b.Symbol), stableModule(moduleOf(b.Own))}}
		d.cite(b)
		d.Title = "a call reached another module's function of the same name"
		d.Summary = fmt.Sprintf("%s and %s each export a different %s. The loader chose the one in %s, "+
			"so %s ran the wrong code on its own data. %s",
			aside(own, position(source(b.Own))), aside(bound, position(source(b.Bound))), name, bound, own, p.died())
		if all := locations(p.victim.Stack); b.Frame >= 0 && b.Frame < len(all) {
			caller := innermost(&trace.Stack{Locations: all[b.Frame:]})
			if c := p.victim.Call; c != nil && caller.module() != moduleOf(b.Own) {
				caller = spot{c.Function, source(c.Function)} // It has left the stack by a tail call.
			}
			d.add(step(p.victim.Thread, p.victim.Time, caller.frame, nil, "%s called %s, and reached the one in %s",
				cmp.Or(caller.name(), own), name, bound))
		}
		if c := p.victim.Call; c != nil {
			d.add(p.registered(c), ran(c, "%s began", introduce(c)))
		}
		if !p.victim.Thread.IsMain() {
			d.add(p.started(p.victim.Thread))
		}
		d.Fix = fmt.Sprintf("build %s with -fvisibility=hidden or link it with -Bsymbolic, "+
			"or give the two definitions different names.", own)
		d.Parties = []string{b.Symbol, own, bound}
		drafts = append(drafts, p.blame(d, strength))
	}
	return drafts
}

// allocator reports the functions that programs replace on purpose.
var allocator = oneOf(
	"malloc", "calloc", "realloc", "free", "operator new", "operator new[]", "operator delete", "operator delete[]",
)
