package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// lateStatic is a use of what an earlier destructor of the same thread had torn down.
type lateStatic struct{ *link }

// staticOrder: exit handlers run in the reverse of the order in which they were
// registered, so whatever was built late is gone early. A handler that then uses it crashes.
func staticOrder(p *process) []*draft {
	l := p.crashLink()
	if l == nil {
		d := lateRelease(p)
		if d == nil && p.victim != nil && p.victim.Phase >= timeline.ExitHandlers {
			d = afterLibraryHandlers(p)
		}
		return []*draft{d}
	}
	if l.culprit.Kind == trace.TLSDestructor || l.culprit.Thread != p.victim.Thread {
		return nil
	}
	return []*draft{p.blameLink(lateStatic{l}, l, stableCall(l.by))}
}

// releasing returns the runtime object whose release the victim was in, or nil.
func (p *process) releasing() (object *timeline.Object, release timeline.Use) {
	if p.victim == nil {
		return nil, release
	}
	for _, o := range p.Objects {
		for _, r := range o.Releases {
			if r.Thread == p.victim.Thread && r.Time >= release.Time {
				object, release = o, r
			}
		}
	}
	if object == nil || release.Call != p.victim.Call || object.Destroyed && object.End > release.Time {
		return nil, release
	}
	// The release is still under way if the runtime is on the stack, under the same caller.
	caller := locations(release.Stack)
	returnsThere := func(l *trace.Location) bool { return l.Addr == caller[1].Addr }
	if release.Call == nil && len(caller) > 1 && !slices.ContainsFunc(locations(p.victim.Stack), returnsThere) {
		return nil, release
	}
	if !onStack(p.victim.Stack, object.Module) {
		return nil, release
	}
	return object, release
}

// deadRuntime is the release of an object after the destructors of its runtime's statics, which are gone.
type deadRuntime struct {
	object  *timeline.Object
	release timeline.Use
	gone    []*timeline.Call
}

// lateRelease: the runtime crashed in a release after its own statics had gone. Which of them it used is not known.
func lateRelease(p *process) *draft {
	o, release := p.releasing()
	if o == nil || release.Call == nil {
		return nil
	}
	gone := filter(release.Thread.Calls, func(c *timeline.Call) bool {
		return c.Finished && c.Registration != nil && c.Registration.Owner == o.Module
	})
	if len(gone) == 0 {
		return nil
	}
	d := newDraft(deadRuntime{o, release, gone}, o.Runtime, o.Type, stableCall(release.Call))
	return p.blame(d.cite(release, judgement("the release used one of the statics")), likely)
}
