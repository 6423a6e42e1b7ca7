package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// misuseTexts has the title and the fix of each class that a misuse can have. With none it is a crash in teardown.
var misuseTexts = map[string]struct{ title, fix string }{
	"static-order": {
		lateStaticTitle,
		"build what is used before its user, so that it is destroyed afterwards, or finish with it before main returns.",
	},
	"thread-outlives-statics": {
		"thread used something that exit had destroyed",
		"stop and join the thread before exit, or leave what it uses for the system to reclaim.",
	},
	"tls-after-destroy": {
		"a thread's own data was used after its destructor",
		"let nothing keep a pointer into a thread's data past its destructor: unregister it there, or share its ownership.",
	},
	"destroyed-twice": {
		twiceTitle,
		"give it one owner, or make the cleanup safe to repeat by clearing each pointer as it is freed.",
	},
	"used-after-shutdown": {
		"something was used after it had been torn down",
		"tear it down last: after the objects that use it are destroyed, and the threads that use it are joined.",
	},
	"": {
		crashTitle,
		"start from the code that freed the memory, or that should have set it.",
	},
}

func (f observedUse) tell(w *wording) {
	m, first, second := f.misuse, f.culprit.Call, f.user.Call
	culprits, users := w.agents(m.culprit), w.users(m)
	w.Title, w.Fix = misuseTexts[f.class].title, misuseTexts[f.class].fix
	w.write("%s", account(w.process, m))
	if first != nil && first != second && !wrapped(first) && m.culprit.Thread == m.user.Thread {
		w.tellOrder(first, second)
	}
	if m.jumped != nil {
		w.say("The function that freed it seems to be %s, which ends in a jump to free.", function(m.jumped))
	}
	f.tellPattern(w)
	w.write("%s", w.outcomeOf(m))

	w.add(w.stopStep())
	if born := spots(locations(m.made.Stack)); firstNamed(born).location != nil && (m.isFree() || m.size > 0) {
		w.add(step(nil, m.made.Time, firstOf(born).frame, m.made.Stack, "%s allocated the block",
			cmp.Or(route(born), "the program")))
	}
	if !wrapped(first) {
		w.add(w.registered(first))
	}
	w.add(w.began(first), w.shutdownStep(m.shutdown))
	if !m.alone() {
		w.add(stepOf(m.culprit, culprits, m.verb()+" "+m.object()))
	}
	if second != first && !wrapped(second) {
		w.add(w.registered(second), entered(second))
	}
	if m.user.Thread != m.culprit.Thread {
		w.add(w.started(m.user.Thread))
	}
	w.add(stepOf(m.user, users, m.use("it")))

	w.name(slices.Concat(dataParties(m.data), callParties(first))...)
	w.name(leading(culprits).frame.Function, firstOf(culprits).frame.Function)
	w.name(append(dataParties(m.holder), firstNamed(users).frame.Function)...)
	w.name(append(callParties(second), routine(m.user.Thread))...)
	if !m.survived {
		w.Meanwhile = w.meanwhile(m.user.Thread)
	}
}

// stepOf is the step in which some functions did something.
func stepOf(a timeline.Act, found []spot, what string) trace.Step {
	return step(a.Thread, a.Time, firstOf(found).frame, a.Stack, "%s %s", cmp.Or(route(found), party(a, nil)), what)
}

// tellPattern says more, and gives a fix that fits better, where a misuse is of a well-known kind.
func (f observedUse) tellPattern(w *wording) {
	switch f.pattern {
	case neverAllocated:
		w.Title = "an owner freed an object that was never allocated"
		w.Fix = "allocate the object with new or malloc and leave it to that owner, or do not hand it over."
	case viewOfClosedMapping:
		w.Title = "a view of mapped memory outlived the mapping"
		w.Fix = "keep the mmap or the SharedMemory open, and a reference to it, " +
			"for as long as any view of it lives, or copy the data."
	case freedByGoFinalizer:
		w.Title = "a Go finalizer freed what C still used"
		w.Fix = "keep the Go owner reachable from whatever has its C pointer, or call runtime.KeepAlive after the last use."
	case membersInWrongOrder:
		order := membersOutOfOrder(f.misuse)
		w.Title = "an object's parts were destroyed in the wrong order"
		w.say("%s ran %s before %s.", compact(order.owner), order.first.name(), order.second.name())
		w.Fix = "declare the member that is used before its user, as members are destroyed from the last to the first. " +
			"Base classes go after them all, so their destructors must not reach a member."
	case handleStillClosing:
		closing := w.stillClosing(f.misuse)
		w.Title = "a handle was freed before its library had done with it"
		w.say("The block holds a handle that %s had given to %s.", w.shutter(closing), function(closing.Function))
		w.add(w.shutdownStep(closing))
		w.Fix = fmt.Sprintf("keep the handle's memory until the library reports that %s is complete.",
			function(closing.Function))
	case referenceOverReleased:
		w.Title = "a reference to a Python object was released once too often"
		w.Fix = "take a reference of its own for this pointer: it was borrowed, " +
			"or a call such as PyModule_AddObject stole it."
	case callbackCollected:
		w.Title = "a Python callback was called after it had been collected"
		w.say("The block was part of a Python callback, of which native code keeps only the address.")
		w.Fix = "keep a reference to the CFUNCTYPE or ffi.callback object for as long as the library may call it."
	case objectCollected:
		w.Title = "native code used an object that Python had collected"
		w.Fix = "keep a reference to the object for as long as native code has its address."
	case finalisedBeforeUser:
		w.Title = "Python's finalisation destroyed something before its user"
		w.Fix = "close the user first, in a with block or with weakref.finalize, " +
			"or have it hold a reference to the owner of what it uses, as py::keep_alive does."
	case usedAfterFinalisation:
		w.Fix = interpreterFix(f.user, f.outermostShutdown())
	case usedAfterEnvironment:
		w.Title, w.Fix = deadEnvironmentTitle, addonFix(f.user)
	}
}

// account is the sentence that names both parties of a misuse.
func account(p *process, m *misuse) string {
	user := party(m.user, p.users(m))
	caller := pythonCaller(m.user.Stack)
	if own := slices.IndexFunc(p.users(m), isProgramsOwn); own >= 0 && caller.location == nil && m.user.Call == nil {
		caller = p.users(m)[own]
	}
	if caller.location != nil && caller != firstNamed(p.users(m)) {
		user = aside(user, "under "+caller.name())
	}
	user = on(m.user.Thread, user)
	if m.kind == trace.HarmNone {
		return fmt.Sprintf("%s %s, which had never been set.", capital(user), m.use(m.subject()))
	}
	if m.kind == trace.HarmNotAllocated {
		return fmt.Sprintf("%s freed %s.", capital(cleaner(p, m.user)), m.unallocated())
	}
	culprit := cleaner(p, m.culprit)
	if c := m.shutdown; c != nil && m.culprit.Call == nil && firstOf(p.agents(m.culprit)).frame.Function == "" &&
		c.Kind != trace.ShutdownInterpreter && !strings.Contains(culprit, function(c.Function)) {
		culprit = aside(culprit, "through "+function(c.Function))
	}
	text := fmt.Sprintf("%s %s", capital(user), m.use(m.subject()))
	if m.report == nil && m.waiter == nil {
		text += " " + describe.Duration(m.user.Time-m.culprit.Time)
	}
	text += fmt.Sprintf(" after %s had %s it", culprit, m.verb())
	if t := m.culprit.Thread; t != m.user.Thread && t != nil {
		text += " on " + thread(t)
	}
	return text + "."
}

// cleaner names a party by its outermost cleanup, and by what that called.
func cleaner(p *process, a timeline.Act) string {
	found := p.agents(a)
	who := party(a, found)
	if cleanup := leading(found); a.Call == nil && cleanup != firstNamed(found) {
		return aside(compact(cleanup), "through "+who)
	}
	means, own := meansOf(a), slices.IndexFunc(found, func(s spot) bool {
		return s.module().Main && s.frame.Function != ""
	})
	switch {
	case own > 0 && a.Call == nil && isDisposal(found[own-1]) && found[own-1] != firstNamed(found):
		return aside(compact(found[own-1]), "called by "+compact(found[own]))
	case means.location == nil || a.Call != nil:
		return who
	case means.location.Interpreted:
		// Python's functions do not say which class they are of.
		var names []string
		for _, s := range slices.Backward(calledCleanups(a)) {
			names = append(names, s.name())
		}
		return aside(who, fmt.Sprintf("through %s in %s", describe.Some(names, 3), path.Base(means.frame.File)))
	}
	return aside(who, "through "+means.name())
}

// unallocated says what a pointer that was given to free points to.
func (m *misuse) unallocated() string {
	owner := firstNamed(spots(locations(m.made.Stack))).name()
	switch {
	case m.data.Variable != nil:
		return declared(m.data) + ", which is a static and no block of the heap"
	case m.size > 0:
		return "a member in the middle of a block of " + describe.Count(int(m.size), "byte")
	}
	return "an object on the stack, in the frame of " + cmp.Or(owner, "a function without a name")
}

// verb says what the culprit did.
func (m *misuse) verb() string {
	switch m.kind {
	case trace.HarmCleared:
		return "cleared"
	case trace.HarmSet:
		return "set"
	case trace.HarmChanged:
		return "changed"
	case trace.HarmUnmapped:
		return "unmapped"
	}
	return "freed"
}

// use says what the user did to something.
func (m *misuse) use(what string) string {
	switch {
	case m.kind == trace.HarmFreedTwice:
		return "freed " + what + " again"
	case m.kind == trace.HarmNotAllocated:
		return "freed " + what
	case m.origin != nil && m.origin.Instead != 0:
		return "got a null pointer by way of " + what
	case m.origin != nil && m.origin.Kind >= trace.OriginCheck:
		return "failed on a test of " + what
	case m.waiter != nil:
		return fmt.Sprintf("was left waiting %s in %s", waiting(m.waiter), what)
	}
	return "used " + what
}

// subject introduces the memory.
func (m *misuse) subject() string {
	if !m.isFree() {
		if m.data.Variable == nil && m.size > 0 {
			return "a field in a block of " + describe.Count(int(m.size), "byte")
		} else if m.data.Variable == nil {
			return fmt.Sprintf("the field at %#x", m.data.Addr)
		}
		return declared(m.data)
	}
	block := "a block of the heap"
	if m.kind == trace.HarmUnmapped {
		block = "a mapping of " + describe.Count(int(m.size), "byte")
	} else if m.size > 0 {
		block = "a block of " + describe.Count(int(m.size), "byte")
	}
	if v := m.holder.Variable; v != nil && (v.Name != "" || v.Maker != "") {
		return aside(block, "held in "+variable(m.holder))
	}
	return block
}

// object names the memory once it has been introduced.
func (m *misuse) object() string {
	switch {
	case m.kind == trace.HarmUnmapped:
		return "the memory"
	case m.isFree():
		return "the block"
	case m.data.Variable == nil:
		return "the field"
	}
	return variable(m.data)
}

// outcomeOf is the sentence on how the misuse was seen, and what came of it.
func (w *wording) outcomeOf(m *misuse) string {
	switch {
	case m.report != nil && m.survived:
		return fmt.Sprintf("%s reported it as %s.", m.report.Tool, m.report.Problem)
	case m.report != nil:
		return fmt.Sprintf("%s reported it as %s, and failed the process.", m.report.Tool, m.report.Problem)
	case m.kind == trace.HarmNotAllocated, m.kind == trace.HarmUnmapped:
		return w.died()
	case !m.isFree():
		return "A watchpoint saw every write to it. " + w.died()
	}
	text := "The free and the use were both observed"
	switch r := w.rerun; {
	case r == nil:
		return text + "."
	case !r.Failed:
		return text + " in a second run. The first run survived, which another may not."
	case r.First.Kind == trace.OutcomeSignal:
		return fmt.Sprintf("%s in a rerun. The first run died with %s.", text, trace.SignalName(r.First.Signal))
	case r.First.Kind == trace.OutcomeTimeout:
		return text + " in a rerun. The first run hung."
	}
	return text + " in a rerun."
}
