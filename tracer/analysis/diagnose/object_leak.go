package diagnose

import (
	"fmt"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
)

// objectLeak: an Env or a session was never released, so its threads were alive while exit tore the runtime down.
func objectLeak(p *process) []*draft {
	if !p.exited() {
		return drafted(p.handleLeftOpen())
	}
	var drafts []*draft
	for _, o := range p.Objects {
		if o.Type == "pool" || o.Destroyed || len(o.Creations) <= len(o.Releases) || p.blind(o.Start) {
			continue
		}
		made := o.Creations[len(o.Creations)-1]
		who := p.client(o, made.Act)
		d := &draft{stands: true, identity: []string{o.Runtime, o.Type, who.stable()}}
		d.Title = fmt.Sprintf("%s was never released", o.Type)
		d.cite(made, p.Outcome)
		d.Summary = fmt.Sprintf("The %s %s made by %s was still alive when the process ended",
			o.Runtime, o.Type, made.API)
		if len(o.Threads) > 0 {
			d.Summary += ", with " + describe.Count(len(o.Threads), "thread")
		}
		d.Summary += "."
		d.add(p.called(o, made, ""))
		d.Fix = "release sessions and then the Env before main returns, unless the leak is meant."
		d.Parties = []string{who.name(), made.API, o.Module.Name()}
		drafts = append(drafts, d)
	}
	return drafts
}
