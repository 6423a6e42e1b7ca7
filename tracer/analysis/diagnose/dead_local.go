package diagnose

import (
	"cmp"

	"github.com/ortrace/ortrace/tracer/trace"
)

// localOutlived: a function gave away the address of a local and returned, and a thread or a static kept that.
func (p *process) localOutlived() *draft {
	if p.victim == nil {
		return nil
	}
	found := evidenceOf[*trace.DeadLocal](p, p.victim.Thread)
	if len(found) == 0 {
		return nil
	}
	local, t := found[0], p.victim.Thread
	owner := p.ThreadAt(local.Owner, p.victim.Time)
	d := &draft{identity: []string{"local", cmp.Or(stableData(local.Holder), firstOf(p.failing()).stable())}}
	d.cite(local)
	d.Title = "a local was used after its function had returned"
	d.say("%s used an address in the stack of %s, in the frame of a function that had returned.",
		p.victimAmong(p.failing()), briefly(owner))
	d.Fix = "join the thread before the function returns, or give it a copy or a share of what it uses."
	if local.Holder.Variable != nil {
		d.say("%s still points there, and it was a local of main or of a function under that.", declared(local.Holder))
		d.Fix = "take the pointer back before the local goes out of scope, or make the object a static that is built first."
		d.Parties = dataParties(local.Holder)
	}
	d.say("%s", p.died())
	d.add(p.started(t))
	for _, exit := range p.Exits[:min(len(p.Exits), 1)] {
		d.add(p.exiting(exit))
	}
	if c := p.victim.Call; c != nil {
		d.add(ran(c, "%s began", destructor(c)))
	}
	return p.blame(d, linked)
}
