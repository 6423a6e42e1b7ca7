package diagnose

import (
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// leakedObject is a runtime's object that was alive at the end, with its last creation.
type leakedObject struct {
	object *timeline.Object
	made   timeline.Use
}

// objectLeak: an Env or a session was never released, so its threads were alive while exit tore the runtime down.
func objectLeak(p *process) []*draft {
	if !p.exited() {
		return []*draft{p.handleLeftOpen()}
	}
	var drafts []*draft
	for _, o := range p.Objects {
		if o.Type == "pool" || o.Destroyed || len(o.Creations) <= len(o.Releases) || p.blind(o.Start) {
			continue
		}
		made := o.Creations[len(o.Creations)-1]
		d := newDraft(leakedObject{o, made}, o.Runtime, o.Type, p.client(o, made.Act).stable())
		drafts = append(drafts, d.cite(made, p.Outcome).standsAs(trace.SeverityNote))
	}
	return drafts
}
