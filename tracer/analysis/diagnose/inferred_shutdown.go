package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// These rules are for a crash whose data leads to no destructor and no shutdown call. They blame by
// elimination, and say so.

// passedCleanup is a cleanup of the program's own that a thread had passed by the crash.
type passedCleanup struct {
	*trace.Cleanup
	thread *timeline.Thread
}

func (p *process) passedCleanups() []passedCleanup {
	var all []passedCleanup
	for _, c := range p.captured() {
		for _, cleanup := range evidenceOf[*trace.Cleanup](p, c.Thread) {
			all = append(all, passedCleanup{cleanup, c.Thread})
		}
	}
	return all
}

// afterOnlyCleanup: a thread crashed on a free block while the program was shutting down, and one cleanup had run.
func afterOnlyCleanup(p *process) *draft {
	if p.victim.Phase != timeline.Shutdown || p.crashLink() != nil {
		return nil
	}
	cleanups := p.passedCleanups()
	if len(cleanups) != 1 || !hasEvidence[*trace.Dangling](p, p.victim.Thread) {
		return nil
	}
	d := newDraft(cleanups[0], stableFunction(cleanups[0].Function), firstOf(p.failing()).stable())
	return p.blame(d.cite(cleanups[0].Cleanup, judgement("no other cleanup can have freed the block")), possible)
}

// deadLibrary is a use of a library after one of its exit handlers had begun.
type deadLibrary struct {
	handler *timeline.Call
	users   []spot
}

// afterLibraryHandlers: the victim failed in a library, or on what one had just returned, after exit had run that
// library's handlers. Most libraries register theirs as they load, and those run last. One that has run by now was
// registered on first use.
func afterLibraryHandlers(p *process) *draft {
	for _, c := range slices.Backward(p.suspects()) {
		m := moduleOf(c.Function)
		runByExit := c.Kind == trace.ExitHandler && c.Dlclose == nil && c.Parent == nil
		ofLibrary := library(m) != "" && !m.System
		if !runByExit || !ofLibrary || !p.failedBy(m) {
			continue
		}
		// A library's own later destructors fail for reasons of their own too.
		if running := p.victim.Call; running != nil && moduleOf(running.Function) == m {
			return nil
		}
		users := p.usersOf(m)
		d := newDraft(deadLibrary{c, users}, stableModule(m), stablePlace(p.victim.Call, firstOf(users)))
		d.cite(c, judgement("the library failed for want of what its handlers had destroyed"))
		return p.blame(d, possible)
	}
	return nil
}

// failedBy reports a victim that failed inside a library, or on the result of a call to it.
func (p *process) failedBy(library *trace.Module) bool {
	returned := func(r *trace.Result) bool { return moduleOf(r.Function) == library }
	return p.crashedIn(library) || slices.ContainsFunc(evidenceOf[*trace.Result](p, p.victim.Thread), returned)
}
