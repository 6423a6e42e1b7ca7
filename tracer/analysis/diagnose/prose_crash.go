package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file tells the crashes that are not a use of something that had been torn down.

const (
	crashTitle = "crash during teardown"
	untied     = "Nothing ties the crash to an earlier destructor"
	lookBack   = "If its data looks destroyed, see what ran before it with ortrace ui."
)

func (f teardownCrash) tell(w *wording) {
	v, c := w.victim, f.tearing.Call
	text := thread(v.Thread) + " crashed"
	if found := w.failing(); len(found) > 0 && (v.Call == nil || found[0].name() != function(v.Call.Function)) {
		text += " in " + found[0].placed()
	}
	switch {
	case f.tearing != v:
		text += fmt.Sprintf(" while %s was %s", thread(f.tearing.Thread), stageNames[stages[f.tearing.Phase]])
	case v.Phase < timeline.TLSDestructors:
		text += w.duringShutdown()
	case v.Phase == timeline.InDlclose:
		text += " during dlclose"
	case v.Phase >= timeline.ExitHandlers:
		text += " during exit"
	default:
		text += " as it was ending"
	}
	if c != nil {
		w.Parties = nil // The destructor identifies the bug, and no shutdown call around it.
	}
	w.say("%s%s. %s", text, inside(c), w.died())
	w.tellRunning(c)
	if f.selfJoin != nil {
		w.say("The destructor tried to join its own thread, which fails with EDEADLK.")
		w.tellSelfJoin(f.selfJoin)
		return
	}
	w.Title, w.Fix = crashTitle, "start from the crashing frame. "+lookBack
	w.tellLead()
	w.tellEarlier(f.tearing.Thread)
}

// inside is the end of a sentence that names a running destructor, unless that is nil.
func inside(c *timeline.Call) string {
	if c == nil {
		return ""
	}
	return ", in " + introduce(c)
}

// tellRunning adds the steps and the names of a running destructor or, if that is nil, the step of exit.
func (w *wording) tellRunning(c *timeline.Call) {
	if c == nil {
		w.add(w.firstExit())
	}
	w.add(w.registered(c), w.began(c), entered(c))
	w.name(callParties(c)...)
}

// tellLead says what may have caused a crash without leaving an event.
func (w *wording) tellLead() {
	if hasEvidence[*trace.Dangling](w.process, w.victim.Thread) {
		var names []string
		for _, c := range w.passedCleanups() {
			names = append(names, function(c.Function))
		}
		after := ""
		if len(names) > 0 {
			after = fmt.Sprintf(", after %s had run", describe.Some(names, 4))
		}
		w.say("It used a block of the heap that had been freed%s.", after)
		return
	}
	for _, r := range evidenceOf[*trace.Release](w.process, w.victim.Thread) {
		if r.Null && r.Access&trace.AccessClear != 0 {
			w.say("It read %s, which was NULL. %s frees and clears that, and may have run before.",
				variable(r.Data), placed(r.Function))
			return
		}
	}
	if c := w.victim.Call; c != nil && c.Kind == trace.KeyDestructor && strings.Contains(w.end.Message, "double free") {
		w.say("A key's value that is freed by hand must also be taken out of the key.")
	}
}

// tellEarlier adds the last things that came before a crash which none of them is tied to.
func (w *wording) tellEarlier(tearing *timeline.Thread) {
	const shown = 2
	done := slices.DeleteFunc(slices.Clone(tearing.Calls), func(c *timeline.Call) bool {
		return !c.Finished || moduleOf(c.Function) == nil || c.Function.Module.System ||
			c.Kind == trace.ELFDestructor && generated.MatchString(c.Function.Symbol())
	})
	if len(done) > 0 {
		w.say(untied+" (%d had finished).", len(done))
	} else {
		w.say(untied + ".")
	}
	for _, c := range done[max(0, len(done)-shown):] {
		w.add(completed(c))
	}
	for _, c := range w.Shutdowns[max(0, len(w.Shutdowns)-shown):] {
		if c.Finished && c.Teardown() {
			w.add(w.shutdownStep(c))
		}
	}
	if t := w.thrown(); t != nil {
		w.add(w.did(t.Act, "raised %s", short(t.Type)))
	}
}

// duringShutdown says which shutdown the victim was in, and adds the step of its call.
func (w *wording) duringShutdown() string {
	c := w.victim.Thread.ShutdownAt(w.victim.Time)
	if c == nil && w.Stop != nil {
		return fmt.Sprintf(" %s after %s had asked the process to stop", describe.Duration(w.victim.Time-w.Stop.Time),
			trace.SignalName(w.Stop.Number))
	}
	if c == nil {
		return " during shutdown"
	}
	w.add(w.shutdownStep(c))
	w.name(c.Function.Symbol())
	return " during " + function(c.Function)
}

func (f selfJoin) tell(w *wording) {
	w.say("%s ran %s, which tried to join that very thread. That fails with EDEADLK. %s",
		thread(f.Thread), cmp.Or(route(spots(locations(f.Stack))), "a destructor"), w.died())
	w.add(w.started(f.Thread))
	w.tellSelfJoin(f.Join)
}

func (w *wording) tellSelfJoin(j *timeline.Join) {
	w.Title = "teardown tried to join the thread that it runs on"
	w.add(w.did(j.Act, "tried to join %s from that very thread", briefly(j.Thread)))
	w.Fix = "let the thread ask another to shut down, or detach it when it is the one that runs the destructor."
}

func (f unseenCrash) tell(w *wording) {
	w.Title = crashTitle
	w.say("The process died with %s while %s was in exit%s. The trace has no stacks of that moment.",
		trace.SignalName(w.Outcome.Signal), thread(f.exit.Thread), inside(f.running))
	w.add(w.exiting(f.exit), entered(f.running))
	w.Fix = "trace it again with --backend ptrace, which holds a dying process for a look."
	w.name(append(callParties(f.running), w.Name())...)
}

func (f workerCrash) tell(w *wording) {
	w.Title = "a forked worker crashed in its clean-up"
	w.say("Process %d, a forked worker, crashed in or under %s. %s %s.", w.PID, f.cleanup.placed(), w.died(), untied)
	w.Fix = "start from the crashing frame, and have the parent check how its workers end."
	w.name(f.cleanup.frame.Function)
}

func (r sanitized) tell(w *wording) {
	users, problem := w.agents(r.act), clip(r.Problem, 160)
	w.Title, w.Fix = "a sanitizer found an error during teardown", "start from the sanitizer's report. "+lookBack
	w.write("%s failed the process for %s in %s on %s. Nothing ties that to an earlier destructor.",
		r.Tool, problem, party(r.act, users), thread(r.act.Thread))
	w.add(w.stopStep())
	w.tellRunning(r.act.Call)
	where := cmp.Or(route(users), "the program")
	w.add(step(r.act.Thread, r.Time, firstOf(users).frame, r.Stack, "%s in %s", problem, where))
	w.name(firstNamed(users).frame.Function)
	w.Meanwhile = w.meanwhile(r.act.Thread)
}

func (f imbalance) tell(w *wording) {
	v, caller := w.victim, "its caller"
	if f.caller.location != nil {
		caller = f.caller.placed()
	}
	w.Title = "a callback popped arguments that its caller popped too"
	w.write("%s ends in ret %d, as a stdcall or fastcall function does, but %s called it as cdecl on %s.",
		placed(f.Function), f.Popped, caller, thread(v.Thread))
	w.say("Both popped the arguments, which left the stack pointer %d bytes too high, "+
		"and the caller returned through the wrong slot. %s", f.Popped, w.died())
	w.add(w.started(v.Thread), entered(v.Call))
	// A worker that dies on its way out is often one that another thread is shutting down.
	if c := find(w.captured(), func(c *timeline.ThreadCapture) bool { return c.Wait.Kind == trace.WaitJoin }); c != nil {
		w.add(w.waits(c))
	}
	w.add(step(v.Thread, v.Time, f.caller.frame, nil, "%s returned, and popped %d bytes", function(f.Function), f.Popped))
	w.Fix = "declare the function and the pointer to it with one calling convention, and remove the cast between them."
	w.name(f.Function.Symbol(), moduleOf(f.Function).Name(), f.caller.name())
}

func (f clash) tell(w *wording) {
	v, name := w.victim, short(f.Symbol)
	own, bound := moduleOf(f.Own).Name(), moduleOf(f.Bound).Name()
	w.Title = "a call reached another module's function of the same name"
	w.write("%s and %s each export a different %s.",
		aside(own, position(source(f.Own))), aside(bound, position(source(f.Bound))), name)
	w.say("The loader chose the one in %s, so %s ran the wrong code on its own data. %s", bound, own, w.died())
	if all := locations(v.Stack); f.Frame >= 0 && f.Frame < len(all) {
		caller := innermostOf(all[f.Frame:]...)
		if v.Call != nil && caller.module() != moduleOf(f.Own) {
			caller = startOf(v.Call.Function) // It has left the stack by a tail call.
		}
		w.add(step(v.Thread, v.Time, caller.frame, nil, "%s called %s, and reached the one in %s",
			cmp.Or(caller.name(), own), name, bound))
	}
	if c := v.Call; c != nil {
		w.add(w.registered(c), ran(c, "%s began", introduce(c)))
	}
	w.add(w.started(v.Thread))
	w.Fix = fmt.Sprintf("build %s with -fvisibility=hidden or link it with -Bsymbolic, "+
		"or give the two definitions different names.", own)
	w.name(f.Symbol, own, bound)
}
