package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// These rules are for a crash whose data leads to no destructor and no shutdown call. They blame by
// elimination, and say so.

// passedCleanups returns the program's own cleanups that its threads had passed when it crashed,
// with the thread of each.
func (p *process) passedCleanups() (cleanups []*trace.Cleanup, threads []*timeline.Thread) {
	for _, c := range p.captured() {
		for _, cleanup := range evidenceOf[*trace.Cleanup](p, c.Thread) {
			cleanups, threads = append(cleanups, cleanup), append(threads, c.Thread)
		}
	}
	return cleanups, threads
}

// afterOnlyCleanup: a thread crashed on a free block while the program was shutting down, and one cleanup had run.
func afterOnlyCleanup(p *process) *draft {
	if p.victim == nil || p.victim.Phase != timeline.Shutdown || p.crashLink() != nil {
		return nil
	}
	cleanups, threads := p.passedCleanups()
	if len(cleanups) != 1 || len(evidenceOf[*trace.Dangling](p, p.victim.Thread)) == 0 {
		return nil
	}
	cleanup, caller := cleanups[0], firstOf(spots([]*trace.Location{cleanups[0].Caller}))
	d := &draft{identity: []string{stableFunction(cleanup.Function), firstOf(p.failing()).stable()}}
	d.cite(cleanup, judgement("no other cleanup can have freed the block"))
	d.Title = "memory was used after a cleanup had freed it"
	d.Summary = fmt.Sprintf("%s used a free block of the heap%s. %s had most likely freed it, on %s. That is inferred: "+
		"it is the only cleanup that frees memory on the way there. %s",
		capital(p.victimAmong(p.failing())), p.duringShutdown(d), placed(cleanup.Function), briefly(threads[0]), p.died())
	d.add(p.started(p.victim.Thread), step(threads[0], p.victim.Time-1, caller.frame, nil, "by now %s had freed memory", function(cleanup.Function)))
	d.Fix = fmt.Sprintf("stop what still uses the memory, threads and callbacks alike, before %s frees it.", function(cleanup.Function))
	d.Parties = append([]string{cleanup.Function.Symbol()}, d.Parties...)
	return p.blame(d, possible)
}

// afterLibraryHandlers: the victim failed in a library, or on what one had just returned, after exit had run that
// library's handlers. Most libraries register theirs as they load, and those run last. One that has run by now was
// registered on first use.
func afterLibraryHandlers(p *process) *draft {
	if p.victim == nil {
		return nil
	}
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
		d := &draft{identity: []string{stableModule(m), cmp.Or(stableCall(p.victim.Call), firstOf(users).stable())}}
		d.cite(c, judgement("the library failed for want of what its handlers had destroyed"))
		d.Title = "a library was used after exit had torn it down"
		d.Summary = fmt.Sprintf("%s used %s%s %s after %s had begun.%s What exactly it missed is not known. %s", capital(p.victimAmong(users)),
			m.Name(), p.enteredBy(m), describe.Duration(p.victim.Time-c.Start), introduce(c), whyFirst(c, p.victim.Call), p.died())
		d.add(p.registered(c), p.began(c), ran(c, "%s ran", destructor(c)))
		d.Fix = fmt.Sprintf("stop and join the thread before exit, or keep %s from cleaning up at exit.", m.Name())
		if running := p.victim.Call; running != nil && c.Thread == p.victim.Thread {
			d.add(p.registered(running), ran(running, "%s began", destructor(running)))
			d.Fix = fmt.Sprintf("use %s once before its user is built, so that it is torn down afterwards, or finish with it before main returns.", m.Name())
		} else {
			d.add(p.started(p.victim.Thread))
		}
		d.Parties = callParties(c)
		return p.blame(d, possible)
	}
	return nil
}

// failedBy reports a victim that failed inside a library, or on the result of a call to it.
func (p *process) failedBy(library *trace.Module) bool {
	returned := func(r *trace.Result) bool { return moduleOf(r.Function) == library }
	return p.crashedIn(library) || slices.ContainsFunc(evidenceOf[*trace.Result](p, p.victim.Thread), returned)
}
