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

// This file tells the uses of what one of libc's destructors had torn down.

const (
	lateStaticTitle = "teardown used something that it had already destroyed"
	releaseEarlyFix = "release the %s before main returns, and not from a static's destructor."
	tlsFix          = "keep the state in one place: in the key's value, " +
		"or in a thread_local that is first used before its users."
)

func (f lateStatic) tell(w *wording) {
	l, culprit, user := f.link, f.culprit, f.by
	w.Title = lateStaticTitle
	w.tellCulprit(l)
	who := thread(w.victim.Thread)
	if user != nil {
		who = on(user.Thread, introduce(user))
		if !user.Thread.IsMain() {
			w.add(w.began(user))
		}
	}
	w.say("%s used %s%s %s after %s.", who, l.what(), w.user(l), w.since(l), l.deed())
	w.write("%s", l.because())
	w.tellOrder(culprit, user)
	w.sayDiedOf(l)
	w.add(w.registered(user), entered(user), w.registered(culprit), w.closed(culprit.Dlclose))

	data := variable(l.subject())
	switch o, release := w.releasing(); {
	case o != nil:
		w.add(w.called(o, release))
		w.Fix = fmt.Sprintf(releaseEarlyFix, o.Type)
	case culprit.Kind == trace.ELFDestructor:
		w.Fix = fmt.Sprintf("link the user against %s, so that the loader finalises that last, "+
			"or finish the work before exit.", moduleOf(culprit.Function).Name())
	case l.own():
		w.Fix = fmt.Sprintf("build %s before its user, so that it is destroyed afterwards, or never destroy it.", data)
	case culprit.Object.Variable != nil:
		w.Fix = fmt.Sprintf("build %s before the user of %s, so that it is destroyed afterwards, or never destroy it.",
			variable(culprit.Object), data)
	default:
		w.Fix = fmt.Sprintf("register %s earlier, so that it runs later, or leave %s for the system to reclaim.",
			function(culprit.Function), data)
	}
}

func (f deadRuntime) tell(w *wording) {
	runtime, user := f.object.Module.Name(), f.release.Call
	w.Title = "a runtime object was released after its runtime had been torn down"
	w.say("%s called %s after exit had destroyed %s of %s. %s",
		introduce(user), f.release.API, describe.Count(len(f.gone), "static object"), runtime, w.died())
	w.add(w.registered(user), ran(f.gone[0], "the statics of %s began to be destroyed", runtime))
	w.add(w.called(f.object, f.release))
	w.Fix = fmt.Sprintf(releaseEarlyFix, f.object.Type)
	w.name(f.release.API, runtime)
}

func (f outlivedStatic) tell(w *wording) {
	l, victim := f.link, w.victim.Thread
	w.Title = "thread used a static that exit had destroyed"
	w.tellCulprit(l)
	when := fmt.Sprintf("%s after %s", w.since(l), l.deed())
	if !l.culprit.Finished {
		when = fmt.Sprintf("while %s was tearing it down", introduce(l.culprit))
	}
	w.say("%s used %s%s %s on %s.", thread(victim), l.what(), w.user(l), when, thread(l.culprit.Thread))
	w.write("%s", l.because())
	w.say("Nothing had stopped the thread before the teardown began.")
	w.sayDiedOf(l)
	w.add(w.started(victim), w.began(l.culprit), entered(w.victim.Call))
	w.Fix = fmt.Sprintf("stop and join the thread before exit, or never destroy %s.", variable(l.subject()))
	if victim.IsMain() {
		w.Fix = "let the worker ask the main thread to shut down, or end the process with _exit."
	}
}

func (f idleThread) tell(w *wording) {
	t := f.waiter.Thread
	w.Title = "idle thread outlived the static that it waits in"
	w.say("%s was still waiting inside %s when exit destroyed that. It did not wake before the process ended.",
		thread(t), declared(f.destructor.Object))
	w.add(w.started(t), completed(f.destructor), atCapture(f.waiter, "still blocked %s", waiting(f.waiter)))
	w.Fix = "stop and join the thread in the destructor."
	w.name(append(callParties(f.destructor), routine(t))...)
}

func (f lateThreadLocal) tell(w *wording) {
	l, user := f.link, f.by
	w.Title = "thread used a thread_local after its destructor had run"
	w.tellCulprit(l)
	what := strings.Replace(l.what(), variable(l.subject()), local(l.subject()), 1)
	w.say("%s used %s%s after %s.", w.victimIn(user), what, w.user(l), l.deed())
	w.write("%s", l.because())
	w.tellOrder(l.culprit, user)
	w.sayDiedOf(l)
	w.add(entered(user), w.registered(l.culprit), w.began(l.culprit))
	switch {
	case user == nil || user.Kind == trace.KeyDestructor:
		w.Fix = tlsFix
	case user.Kind == trace.TLSDestructor:
		w.Fix = fmt.Sprintf("use %s before its user is built, so that it is destroyed afterwards, "+
			"or check that it is alive.", variable(l.subject()))
	default:
		w.Fix = "do not use a thread_local from a static's destructor, or give it a type that needs no destructor."
	}
}

func (f deadKeyValue) tell(w *wording) {
	w.Title, w.Fix = "key destructor was handed a thread_local that had been destroyed", tlsFix
	w.say("On %s, %s was called with a pointer into %s, which %s had already destroyed.",
		thread(f.user.Thread), introduce(f.user), local(f.culprit.Object), destroyer(f.culprit))
	w.say("Its code uses that pointer without a check.")
	w.tellOrder(f.culprit, f.user)
	w.add(w.began(f.culprit), completed(f.culprit))
	w.add(ran(f.user, "%s was called with its address", function(f.user.Function)))
	w.name(slices.Concat(callParties(f.culprit), callParties(f.user))...)
	w.name(routine(f.user.Thread))
}

// tellCulprit names what was torn down and by whom, and adds the culprit's step and its first shutdown calls.
func (w *wording) tellCulprit(l *link) {
	w.name(slices.Concat(dataParties(l.subject()), callParties(l.culprit))...)
	w.add(l.step())
	for _, c := range l.culprit.Thread.Shutdowns {
		madeByCulprit := c.Call == l.culprit && c.Parent == nil && !isHandler(c)
		if madeByCulprit && !c.Frequent && len(w.Evidence) < 3 {
			w.add(step(c.Thread, c.Time, trace.Frame{}, c.Stack, "it called %s", function(c.Function)))
		}
	}
}

// tellOrder explains why one destructor ran before another, which may be nil, where the trace does.
func (w *wording) tellOrder(first, second *timeline.Call) {
	if second == nil {
		return
	}
	a, b := first.Registration, second.Registration
	later := a != nil && b != nil && first.Kind == second.Kind && a.Time > b.Time
	switch {
	case later && first.Object.Variable != nil:
		w.write("%s was built later, so it was destroyed first.", capital(variable(first.Object)))
	case later:
		w.write("%s was registered later, so it ran first.", function(first.Function))
	case first.Kind == trace.ExitHandler && first.Parent == nil && second.Kind == trace.ELFDestructor:
		w.write("Exit handlers run before ELF destructors.")
	case first.Kind == trace.TLSDestructor && second.Kind == trace.KeyDestructor:
		w.write("libc destroys thread_local objects before it calls key destructors.")
	case first.Kind == trace.TLSDestructor && second.Kind != trace.TLSDestructor:
		w.write("exit destroys its own thread's thread_local objects before any static.")
	}
}

// since returns how long after the harm the data was used.
func (w *wording) since(l *link) string {
	if l.by != w.victim.Call {
		return describe.Duration(l.by.Start - l.culprit.End)
	}
	return describe.Duration(w.victim.Time - l.culprit.End)
}

func (w *wording) sayDiedOf(l *link) {
	if l.by != w.victim.Call {
		w.say("That corrupted the heap. %s", strings.Replace(w.died(), "there", "later", 1))
		return
	}
	w.sayDied()
}

// what names what the victim used.
func (l *link) what() string {
	if l.data.Addr == 0 {
		return "a block of the heap"
	}
	if l.harm == freedBlock {
		return "memory that belonged to " + declared(l.subject())
	}
	return declared(l.subject())
}

// verb says what the culprit did, in the past tense.
func (l *link) verb() string {
	switch {
	case l.own() && l.harm != freedBlock:
		return "destroyed"
	case l.harm == cleared:
		return "cleared"
	case l.harm == written:
		return "changed"
	case l.part:
		return "freed part of"
	}
	return "freed"
}

// deed says what the culprit had done, in a sentence that has just named what it did that to.
func (l *link) deed() string {
	if l.own() {
		return "it had been " + l.verb()
	}
	return fmt.Sprintf("%s had %s it", introduce(l.culprit), l.verb())
}

// step is the culprit's step.
func (l *link) step() trace.Step {
	who := function(l.culprit.Function)
	if l.through != nil {
		return ran(l.culprit, "%s ran, and made calls through pointers", destructor(l.culprit))
	}
	// Where the function's name tells the user nothing, the object is the subject.
	v := l.culprit.Object.Variable
	unnamed := !named(l.culprit.Function) || generated.MatchString(who)
	standard := isPlumbing(source(l.culprit.Function)) && v != nil && v.Type != ""
	if l.own() && (unnamed || standard) {
		return ran(l.culprit, "%s was destroyed", variable(l.subject()))
	}
	return ran(l.culprit, "%s %s %s", who, l.verb(), variable(l.subject()))
}

// user names the victim's function that used the data, where that is not the running destructor itself.
func (w *wording) user(l *link) string {
	all := locations(w.victim.Stack)
	if w.victim.Call != nil {
		all = inner(w.victim.Stack)
	}
	found := spots(from(all, l.frame))
	if w.thrown() != nil {
		found = w.failing()
	}
	if len(found) == 0 || l.by != w.victim.Call {
		return ""
	}
	isDestructor := w.victim.Call != nil && found[0].name() == function(w.victim.Call.Function)
	isRoutine := found[0].name() == cmp.Or(routine(w.victim.Thread), "main")
	if isDestructor || isRoutine {
		return ""
	}
	return fmt.Sprintf(", in %s,", found[0].name())
}

var reasons = map[reason]string{
	isOperand:          "The failing operand came from it.",
	neighbourIsOperand: "The failing operand came from another of its fields.",
	isHeld:             "The failing code held its address.",
	neighbourIsHeld:    "The failing code held the address of another of its fields.",
	isInCode:           "The failing function refers to it.",
	isInCallee:         "A function that the failing one had called refers to it.",
	inReturnedMapping:  "The fault is in a large block, which free gave back to the kernel.",
	remainsLeadThere:   "The block is free, and that object's remains lead to it.",
	noOtherFits:        "That is inferred: the block is free, and no other finished destructor fits.",
}

// because is the sentence that shows the link's evidence. It is empty for a link that needs none.
func (l *link) because() string {
	if l.reason == freedThroughPointer {
		return fmt.Sprintf("The code that frees it, %s, is called through a pointer, "+
			"so which handler called it is inferred.", placed(l.through))
	}
	return reasons[l.reason]
}
