package diagnose

import (
	"cmp"
	"fmt"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file tells the uses of a library, a handle or memory that the program itself had shut down.

func (f lateUseOfLibrary) tell(w *wording) {
	c, v, library := f.culprit, w.victim, f.culprit.Function.Module
	w.Title = "a library was used after it had been shut down"
	w.Fix = fmt.Sprintf("call %s last: after the objects that use it are destroyed, "+
		"and the threads that use it are joined.", function(c.Function))
	what := library.Name()
	switch {
	case c.Kind == trace.ShutdownInterpreter:
		w.Title, what = "the interpreter was used after it had been finalised", "the Python interpreter"
		w.Fix = interpreterFix(v.Act, c)
	case f.handle:
		w.Title, what = "a handle was used after it had been closed", "a handle of "+library.Name()
	case library.Main:
		w.Title, what = "something was used after it had been shut down", declared(f.data)
	}
	if c.Call != nil && v.Call != nil && c.Kind != trace.ShutdownInterpreter {
		w.Fix = fmt.Sprintf("build or register what calls %s before its users, so that it runs after them, "+
			"or leave the call out.", function(c.Function))
		w.add(w.registered(c.Call), w.registered(v.Call))
	}
	when := fmt.Sprintf("%s after %s had called %s", describe.Duration(v.Time-c.End), w.shutter(c), function(c.Function))
	if !c.Finished {
		when = fmt.Sprintf("while %s was in %s", w.shutter(c), function(c.Function))
	}
	if c.Thread != v.Thread {
		when += " on " + briefly(c.Thread)
		w.add(w.started(v.Thread))
	}
	w.write("%s used %s%s %s. %s %s",
		capital(w.victimAmong(f.users)), what, w.enteredBy(library), when, f.because(), w.died())
	w.add(w.shutdownStep(c), w.began(v.Call), entered(v.Call))
	w.name(c.Function.Symbol(), library.Name(), firstOf(f.users).frame.Function)
	w.name(dataParties(f.data)...)
}

var holds = map[trace.Tie]string{
	trace.TieOperand:  "The failing operand was read through the handle that the call was given.",
	trace.TieHeld:     "The library was working on the very handle that the call was given.",
	trace.TieReferrer: "The object in use still points to the handle that the call was given.",
	trace.TieOwned:    "The memory in use has been given back, and the remains of that call's handle lead to it.",
}

// because is the sentence that shows the link's evidence.
func (l *shutdownLink) because() string {
	switch l.via {
	case viaHandle:
		return holds[l.hold]
	case viaFreedVariable:
		return fmt.Sprintf("The failing operand came from %s, which that call frees.", variable(l.data))
	case viaClearedVariable:
		return fmt.Sprintf("The failing operand came from %s, which that call clears.", variable(l.data))
	case viaInterpreterCode:
		return "The crash is inside the interpreter, and nothing had started that again."
	case viaLibraryCode:
		return "The crash is inside that library, and nothing had started it again."
	case viaLibraryVariable:
		return fmt.Sprintf("The failing operand came from %s, and nothing had started the library again.", declared(l.data))
	case viaResult:
		return fmt.Sprintf("It seems to have failed on the result of %s.", function(l.result))
	case viaLibraryAbove:
		return fmt.Sprintf("It failed on a stale pointer in %s, which is built on that library.", l.above.Name())
	}
	return "That is inferred: the library failed on free memory, and this was the last of its handles to end."
}

// enteredBy names the function by which the victim entered a library, in a phrase that starts with a space.
func (w *wording) enteredBy(library *trace.Module) string {
	entry := entryOf(library, w.failing())
	if entry.location == nil {
		return ""
	}
	return ", through " + entry.name() + ","
}

func (f deadLibrary) tell(w *wording) {
	c, v, m := f.handler, w.victim, f.handler.Function.Module
	w.Title = "a library was used after exit had torn it down"
	w.write("%s used %s%s %s after %s had begun.",
		capital(w.victimAmong(f.users)), m.Name(), w.enteredBy(m), describe.Duration(v.Time-c.Start), introduce(c))
	w.tellOrder(c, v.Call)
	w.say("What exactly it missed is not known. %s", w.died())
	w.add(w.registered(c), w.began(c), completed(c))
	if v.Call != nil && c.Thread == v.Thread {
		w.add(w.registered(v.Call), entered(v.Call))
		w.Fix = fmt.Sprintf("use %s once before its user is built, so that it is torn down afterwards, "+
			"or finish with it before main returns.", m.Name())
	} else {
		w.add(w.started(v.Thread))
		w.Fix = fmt.Sprintf("stop and join the thread before exit, or keep %s from cleaning up at exit.", m.Name())
	}
	w.name(callParties(c)...)
}

func (f passedCleanup) tell(w *wording) {
	name, caller := function(f.Function), firstOf(spots([]*trace.Location{f.Caller}))
	w.Title = "memory was used after a cleanup had freed it"
	w.name(f.Function.Symbol())
	w.write("%s used a free block of the heap%s.", capital(w.victimAmong(w.failing())), w.duringShutdown())
	w.write("%s had most likely freed it, on %s.", placed(f.Function), briefly(f.thread))
	w.say("That is inferred: it is the only cleanup that frees memory on the way there. %s", w.died())
	w.add(w.started(w.victim.Thread))
	w.add(step(f.thread, w.victim.Time-1, caller.frame, nil, "by now %s had freed memory", name))
	w.Fix = fmt.Sprintf("stop what still uses the memory, threads and callbacks alike, before %s frees it.", name)
}

func (f orphanedObject) tell(w *wording) {
	o, owner := f.object, f.object.Owner
	w.Title = fmt.Sprintf("a %s was used after its %s had been released", o.Type, owner.Type)
	w.write("%s crashed in %s %s after %s had called %s on the %s, while a %s of that was still alive. %s",
		capital(w.victimAmong(f.users)), o.Runtime, describe.Duration(w.victim.Time-owner.End),
		cmp.Or(w.client(owner, f.release.Act).name(), "the program"), f.release.API, owner.Type, o.Type, w.died())
	if len(o.Creations) > 0 {
		w.add(w.called(o, o.Creations[0]))
	}
	w.add(w.called(owner, f.release))
	w.Fix = fmt.Sprintf("keep the %s alive until every %s made from it has been released.", owner.Type, o.Type)
	w.name(f.release.API, o.Module.Name())
}

func (f deadLocal) tell(w *wording) {
	w.Title = "a local was used after its function had returned"
	w.say("%s used an address in the stack of %s, in the frame of a function that had returned.",
		w.victimAmong(w.failing()), briefly(w.ThreadAt(f.Owner, w.victim.Time)))
	w.Fix = "join the thread before the function returns, or give it a copy or a share of what it uses."
	if f.Holder.Variable != nil {
		w.say("%s still points there, and it was a local of main or of a function under that.", declared(f.Holder))
		w.Fix = "take the pointer back before the local goes out of scope, or make the object a static that is built first."
	}
	w.sayDied()
	w.add(w.started(w.victim.Thread), w.firstExit(), entered(w.victim.Call))
	w.name(dataParties(f.Holder)...)
}
