package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// lateUseOfLibrary is a use of what a shutdown call had ended.
type lateUseOfLibrary struct {
	*shutdownLink
	users []spot
	// handle reports that the call ended one handle, and not the whole library.
	handle bool
}

// usedAfterShutdown: a program shuts a library down, or closes one of its handles, long before exit.
// What still refers to the library then, a local of main or another thread, crashes when it is next used.
func usedAfterShutdown(p *process) []*draft {
	if p.victim == nil {
		return nil
	}
	if d := cmp.Or(p.pythonCrash(), p.nodeCrash(), p.localOutlived()); d != nil {
		return []*draft{d}
	}
	l := p.shutdownLink()
	if l == nil {
		return []*draft{cmp.Or(sessionWithoutEnv(p), afterOnlyCleanup(p))}
	}
	f := lateUseOfLibrary{l, p.usersOf(l.culprit.Function.Module), p.takesHandle(l.culprit)}
	d := newDraft(f, stableFunction(l.culprit.Function), stablePlace(p.victim.Call, firstOf(f.users)))
	return []*draft{p.blame(d.cite(l.culprit, l), l.claim)}
}

// usersOf returns the victim's functions that led into a library, innermost first.
func (p *process) usersOf(library *trace.Module) []spot { return outside(library, p.failing()) }

// callers returns the program's functions that led to a shutdown call, innermost first.
func (p *process) callers(c *timeline.ShutdownCall) []spot {
	all := from(inner(c.Stack), 1)
	if tail := p.tailCalls[moment{c.Thread, c.Time}]; tail != nil && tail.Function != nil {
		all = append([]*trace.Location{tail.Function}, all...)
	}
	found := spots(all)
	// A destructor that ends in the call is on no stack.
	if c.Call != nil && !isHandler(c) && !slices.ContainsFunc(found,
		func(s spot) bool { return s.name() == function(c.Call.Function) }) {
		found = append(found, spots([]*trace.Location{c.Call.Function})...)
	}
	return found
}

// isHandler reports a shutdown call that was itself registered as a destructor.
func isHandler(c *timeline.ShutdownCall) bool {
	return c.Call != nil && codeOf(c.Call.Function) == codeOf(c.Function)
}

// orphanedObject is a runtime's object that was alive after the release of its owner.
type orphanedObject struct {
	object  *timeline.Object
	release timeline.Use
	users   []spot
}

// sessionWithoutEnv: a runtime crashed while it had such an object.
func sessionWithoutEnv(p *process) *draft {
	for _, o := range slices.Backward(p.Objects) {
		owner := o.Owner
		ownerReleased := owner != nil && owner.Destroyed && len(owner.Releases) > 0
		if o.Destroyed || !ownerReleased || !p.crashedIn(o.Module) {
			continue
		}
		f := orphanedObject{o, owner.Releases[len(owner.Releases)-1], p.usersOf(o.Module)}
		d := newDraft(f, o.Runtime, o.Type, firstOf(f.users).stable())
		d.cite(f.release, judgement("the runtime was working for the object whose owner had gone"))
		return p.blame(d, likely)
	}
	return nil
}

// deadLocal is an address in the frame of a function that had returned.
type deadLocal struct{ *trace.DeadLocal }

// localOutlived: a function gave away the address of a local and returned, and a thread or a static kept that.
func (p *process) localOutlived() *draft {
	e := firstOf(evidenceOf[*trace.DeadLocal](p, p.victim.Thread))
	if e == nil {
		return nil
	}
	d := newDraft(deadLocal{e}, "local", cmp.Or(stableData(e.Holder), firstOf(p.failing()).stable()))
	return p.blame(d.cite(e), linked)
}
