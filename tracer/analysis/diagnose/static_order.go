package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// staticOrder: exit handlers run in the reverse of the order in which they were
// registered, so whatever was built late is gone early. A handler that then uses it crashes.
func staticOrder(p *process) []*draft {
	l := p.crashLink()
	if l == nil {
		if drafts := lateRelease(p); drafts != nil || p.victim == nil || p.victim.Phase < timeline.ExitHandlers {
			return drafts
		}
		return drafted(afterLibraryHandlers(p))
	}
	if l.culprit.Kind == trace.TLSDestructor || l.culprit.Thread != p.victim.Thread {
		return nil
	}
	d, user := l.draft(), l.by
	d.Title = "teardown used something that it had already destroyed"
	subject := capital(thread(p.victim.Thread))
	if user != nil {
		subject = capital(introduce(user))
		if !user.Thread.IsMain() {
			subject = fmt.Sprintf("On %s, %s", thread(user.Thread), introduce(user))
			d.add(p.began(user))
		}
		d.add(p.registered(user), ran(user, "%s began", destructor(user)))
	}
	d.Summary = fmt.Sprintf("%s used %s%s %s after %s.%s%s %s", subject, l.what(), p.user(l),
		p.since(l), l.deed(), l.because(), whyFirst(l.culprit, user), p.diedOf(l))
	d.add(p.registered(l.culprit))
	if l.culprit.Dlclose != nil {
		d.add(p.closed(l.culprit.Dlclose))
	}
	d.Fix = fmt.Sprintf("build %s before its user, so that it is destroyed afterwards, or never destroy it.", variable(l.subject()))
	switch o, release := p.releasing(); {
	case o != nil:
		d.add(p.called(o, release, ""))
		d.Fix = fmt.Sprintf("release the %s before main returns, and not from a static's destructor.", o.Type)
	case l.culprit.Kind == trace.ELFDestructor:
		d.Fix = fmt.Sprintf("link the user against %s, so that the loader finalises that last, or finish the work before exit.", moduleOf(l.culprit.Function).Name())
	case !l.own() && l.culprit.Object.Variable != nil:
		d.Fix = fmt.Sprintf("build %s before the user of %s, so that it is destroyed afterwards, or never destroy it.", variable(l.culprit.Object), variable(l.subject()))
	case !l.own():
		d.Fix = fmt.Sprintf("register %s earlier, so that it runs later, or leave %s for the system to reclaim.", function(l.culprit.Function), variable(l.subject()))
	}
	d.identity = append(d.identity, stableCall(user))
	return []*draft{p.blame(d, l.claim)}
}

// whyFirst is the sentence that explains the order of two destructors, where the trace does.
func whyFirst(first, second *timeline.Call) string {
	switch {
	case second == nil:
	case first.Registration != nil && second.Registration != nil && first.Kind == second.Kind && first.Registration.Time > second.Registration.Time:
		if first.Object.Variable != nil {
			return fmt.Sprintf(" %s was built later, so it was destroyed first.", capital(variable(first.Object)))
		}
		return fmt.Sprintf(" %s was registered later, so it ran first.", function(first.Function))
	case first.Kind == trace.ExitHandler && first.Parent == nil && second.Kind == trace.ELFDestructor:
		return " Exit handlers run before ELF destructors."
	case first.Kind == trace.TLSDestructor && second.Kind == trace.KeyDestructor:
		return " libc destroys thread_local objects before it calls key destructors."
	case first.Kind == trace.TLSDestructor && second.Kind != trace.TLSDestructor:
		return " exit destroys its own thread's thread_local objects before any static."
	}
	return ""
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
	on := func(match func(*trace.Location) bool) bool {
		return slices.ContainsFunc(locations(p.victim.Stack), match)
	}
	caller := locations(release.Stack)
	if release.Call == nil && len(caller) > 1 && !on(func(l *trace.Location) bool { return l.Addr == caller[1].Addr }) {
		return nil, release
	}
	if !on(func(l *trace.Location) bool { return l.Module == object.Module }) {
		return nil, release
	}
	return object, release
}

// lateRelease: the runtime crashed in a release after its own statics had gone. Which of them it used is not known.
func lateRelease(p *process) []*draft {
	o, release := p.releasing()
	if o == nil || release.Call == nil {
		return nil
	}
	gone := slices.DeleteFunc(slices.Clone(release.Thread.Calls), func(c *timeline.Call) bool {
		return !c.Finished || c.Registration == nil || c.Registration.Owner != o.Module
	})
	if len(gone) == 0 {
		return nil
	}
	d := &draft{identity: []string{o.Runtime, o.Type, stableCall(release.Call)}}
	d.cite(release, judgement("the release used one of the statics"))
	d.Title = "a runtime object was released after its runtime had been torn down"
	d.Summary = fmt.Sprintf("%s called %s after exit had destroyed %s of %s. %s", capital(introduce(release.Call)), release.API,
		describe.Count(len(gone), "static object"), o.Module.Name(), p.died())
	d.add(p.registered(release.Call), ran(gone[0], "the statics of %s began to be destroyed", o.Module.Name()), p.called(o, release, ""))
	d.Fix = fmt.Sprintf("release the %s before main returns, and not from a static's destructor.", o.Type)
	d.Parties = []string{release.API, o.Module.Name()}
	return []*draft{p.blame(d, likely)}
}
