package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// usedAfterShutdown: a program shuts a library down, or closes one of its handles, long before exit.
// What still refers to the library then, a local of main or another thread, crashes when it is next used.
func usedAfterShutdown(p *process) []*draft {
	if d := cmp.Or(p.pythonCrash(), p.nodeCrash(), p.localOutlived()); d != nil {
		return []*draft{d}
	}
	l := p.shutdownLink()
	if l == nil {
		return drafted(cmp.Or(sessionWithoutEnv(p), afterOnlyCleanup(p)))
	}
	c, library := l.culprit, l.culprit.Function.Module
	users := p.usersOf(library)
	d := &draft{identity: []string{stableFunction(c.Function), cmp.Or(stableCall(p.victim.Call), firstOf(users).stable())}}
	d.cite(c, l)
	d.Title = "a library was used after it had been shut down"
	d.Fix = fmt.Sprintf("call %s last: after the objects that use it are destroyed, "+
		"and the threads that use it are joined.", function(c.Function))
	what := library.Name()
	switch {
	case c.Kind == trace.ShutdownInterpreter:
		d.Title, what = "the interpreter was used after it had been finalised", "the Python interpreter"
		d.Fix = interpreterFix(p.victim.Act, c)
	case p.takesHandle(c):
		d.Title, what = "a handle was used after it had been closed", "a handle of "+library.Name()
	case library.Main:
		d.Title, what = "something was used after it had been shut down", declared(l.data)
	}
	if c.Call != nil && p.victim.Call != nil && c.Kind != trace.ShutdownInterpreter {
		d.Fix = fmt.Sprintf("build or register what calls %s before its users, so that it runs after them, "+
			"or leave the call out.", function(c.Function))
		d.add(p.registered(c.Call), p.registered(p.victim.Call))
	}
	when := fmt.Sprintf("%s after %s had called %s", describe.Duration(p.victim.Time-c.End), p.shutter(c),
		function(c.Function))
	if !c.Finished {
		when = fmt.Sprintf("while %s was in %s", p.shutter(c), function(c.Function))
	}
	if c.Thread != p.victim.Thread {
		when += " on " + briefly(c.Thread)
		d.add(p.started(p.victim.Thread))
	}
	d.Summary = fmt.Sprintf("%s used %s%s %s. %s %s", capital(p.victimAmong(users)), what, p.enteredBy(library), when,
		l.reason, p.died())
	d.add(p.shutdownStep(c, ""))
	if running := p.victim.Call; running != nil {
		d.add(p.began(running), ran(running, "%s began", destructor(running)))
	}
	d.Parties = append([]string{c.Function.Symbol(), library.Name(), firstOf(users).frame.Function},
		dataParties(l.data)...)
	return []*draft{p.blame(d, l.claim)}
}

// drafted returns a list of one draft, or of none for nil.
func drafted(d *draft) []*draft {
	if d == nil {
		return nil
	}
	return []*draft{d}
}

// interpreterFix picks the remedy by where the late use came from.
func interpreterFix(use timeline.Act, finalisation *timeline.ShutdownCall) string {
	if use.Call == nil && use.Thread == finalisation.Thread {
		return "release Python objects before finalisation: declare them after py::scoped_interpreter, " +
			"or in a scope that ends first."
	}
	if use.Call != nil {
		return "release Python objects before finalisation, from a function registered with Python's atexit, " +
			"or never release them."
	}
	return "stop and join the thread before finalisation, from a function registered with Python's atexit if " +
		"Python ends the program."
}

// usersOf returns the victim's functions that led into a library, innermost first.
func (p *process) usersOf(library *trace.Module) []spot { return outside(library, p.failing()) }

// enteredBy names the function by which the victim entered a library, in a phrase that starts with a space.
func (p *process) enteredBy(library *trace.Module) string {
	entry := entryOf(library, p.failing())
	if entry.location == nil {
		return ""
	}
	return ", through " + entry.name() + ","
}

// victimAmong names who made a late use, given its functions.
func (p *process) victimAmong(users []spot) string {
	who, t := lineage(users), p.victim.Thread
	if c := p.victim.Call; c != nil && who == "" {
		who = introduce(c)
	} else if c != nil && !slices.ContainsFunc(users, func(s spot) bool { return s.name() == function(c.Function) }) {
		who += ", in " + introduce(c) + ","
	}
	switch {
	case who == "":
		return thread(t)
	case t.IsMain():
		return who
	case who == routine(t):
		return thread(t)
	}
	return fmt.Sprintf("On %s, %s", thread(t), who)
}

// callers returns the program's functions that led to a shutdown call, innermost first.
func (p *process) callers(c *timeline.ShutdownCall) []spot {
	all := inner(c.Stack)
	all = all[min(1, len(all)):]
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

// shutter names who made a shutdown call.
func (p *process) shutter(c *timeline.ShutdownCall) string {
	who := lineage(p.callers(c))
	switch {
	case who != "" || c.Call == nil:
		return cmp.Or(who, "the program")
	case isHandler(c):
		return "libc"
	}
	return destructor(c.Call)
}

// isHandler reports a shutdown call that was itself registered as a destructor.
func isHandler(c *timeline.ShutdownCall) bool {
	return c.Call != nil && codeOf(c.Call.Function) == codeOf(c.Function)
}

// shutdownStep is the step of a shutdown call.
func (p *process) shutdownStep(c *timeline.ShutdownCall, suffix string) trace.Step {
	caller := firstNamed(p.callers(c))
	who := cmp.Or(lineage([]spot{caller}), p.shutter(c))
	return step(c.Thread, c.Time, caller.frame, c.Stack, "%s called %s%s", who, function(c.Function), suffix)
}

// stopStep is the step of the signal that the process was stopping for. It is empty if there was none.
func (p *process) stopStep() trace.Step {
	s := p.Stop
	if s == nil {
		return trace.Step{}
	}
	text := trace.SignalName(s.Number)
	switch {
	case s.Sender == p.PID:
		text += " came from the process itself"
	case s.Sender != 0:
		text += " came from " + aside(fmt.Sprintf("process %d", s.Sender), s.SenderName)
	default:
		text += " came"
	}
	switch {
	case s.Handler != nil:
		text += ", and " + function(s.Handler) + " handled it"
	case s.Step == trace.SignalAwaited:
		text += ", and sigwait returned it"
	case s.Step == trace.SignalRead:
		text += ", and was read from a signalfd"
	}
	return step(cmp.Or(s.Thread, p.Main()), s.Time, source(s.Handler), nil, "%s", text)
}

// sessionWithoutEnv: a runtime crashed while one of its objects was alive and the owner of that was not.
func sessionWithoutEnv(p *process) *draft {
	if p.victim == nil {
		return nil
	}
	for _, o := range slices.Backward(p.Objects) {
		owner := o.Owner
		ownerReleased := owner != nil && owner.Destroyed && len(owner.Releases) > 0
		if o.Destroyed || !ownerReleased || !p.crashedIn(o.Module) {
			continue
		}
		release, users := owner.Releases[len(owner.Releases)-1], p.usersOf(o.Module)
		d := &draft{identity: []string{o.Runtime, o.Type, firstOf(users).stable()}}
		d.cite(release, judgement("the runtime was working for the object whose owner had gone"))
		d.Title = fmt.Sprintf("a %s was used after its %s had been released", o.Type, owner.Type)
		d.Summary = fmt.Sprintf("%s crashed in %s %s after %s had called %s on the %s, "+
			"while a %s of that was still alive. %s",
			capital(p.victimAmong(users)), o.Runtime, describe.Duration(p.victim.Time-owner.End),
			cmp.Or(p.client(owner, release.Act).name(), "the program"), release.API, owner.Type, o.Type, p.died())
		if len(o.Creations) > 0 {
			d.add(p.called(o, o.Creations[0], ""))
		}
		d.add(p.called(owner, release, ""))
		d.Fix = fmt.Sprintf("keep the %s alive until every %s made from it has been released.", owner.Type, o.Type)
		d.Parties = []string{release.API, o.Module.Name()}
		return p.blame(d, likely)
	}
	return nil
}
