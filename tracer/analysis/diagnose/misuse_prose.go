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
		"teardown used something that it had already destroyed",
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
		"one object was destroyed twice",
		"give it one owner, or make the cleanup safe to repeat by clearing each pointer as it is freed.",
	},
	"used-after-shutdown": {
		"something was used after it had been torn down",
		"tear it down last: after the objects that use it are destroyed, and the threads that use it are joined.",
	},
	"": {
		"crash during teardown",
		"start from the code that freed the memory, or that should have set it.",
	},
}

// tell makes the draft of a misuse.
func (p *process) tell(m *misuse, class string) *draft {
	culprits, users := p.agents(m.culprit), p.users(m)
	d := &draft{identity: []string{stableParty(m.culprit, leading(culprits)), stableParty(m.user, firstNamed(users))}}
	d.cite(m.cited...)
	d.Class, d.Title, d.Fix = cmp.Or(class, "crash-in-teardown"), misuseTexts[class].title, misuseTexts[class].fix
	d.Summary = p.account(m)
	if first := m.culprit.Call; first != nil && !wrapped(first) && m.culprit.Thread == m.user.Thread &&
		first != m.user.Call {
		d.Summary += whyFirst(first, m.user.Call)
	}
	if m.jumped != nil {
		d.say("The function that freed it seems to be %s, which ends in a jump to free.", function(m.jumped))
	}
	if class == "used-after-shutdown" || class == "static-order" || m.kind == trace.HarmNotAllocated {
		p.tellPattern(d, m)
	}
	d.Summary += " " + p.outcomeOf(m)

	d.add(p.stopStep())
	if born := spots(locations(m.made.Stack)); firstNamed(born).location != nil && (m.isFree() || m.size > 0) {
		d.add(step(nil, m.made.Time, firstOf(born).frame, m.made.Stack, "%s allocated the block",
			cmp.Or(route(born), "the program")))
	}
	if c := m.culprit.Call; wrapped(c) {
		d.add(p.began(c))
	} else if c != nil {
		d.add(p.registered(c), p.began(c))
	}
	if m.shutdown != nil {
		d.add(p.shutdownStep(m.shutdown, ""))
	}
	if !m.alone() {
		d.add(step(m.culprit.Thread, m.culprit.Time, firstOf(culprits).frame, m.culprit.Stack,
			"%s %s %s", cmp.Or(route(culprits), p.party(m.culprit, nil)), m.verb(), m.object()))
	}
	if c := m.user.Call; c != nil && c != m.culprit.Call && !wrapped(c) {
		d.add(p.registered(c), ran(c, "%s began", destructor(c)))
	}
	if m.user.Thread != m.culprit.Thread {
		d.add(p.started(m.user.Thread))
	}
	d.add(step(m.user.Thread, m.user.Time, firstOf(users).frame, m.user.Stack, "%s %s",
		cmp.Or(route(users), p.party(m.user, nil)), m.use("it")))

	d.Parties = slices.Concat(
		dataParties(m.data), callParties(m.culprit.Call),
		[]string{leading(culprits).frame.Function, firstOf(culprits).frame.Function},
		dataParties(m.holder), []string{firstNamed(users).frame.Function}, callParties(m.user.Call),
		[]string{routine(m.user.Thread)})
	if !m.survived {
		d.Meanwhile = p.meanwhile(m.user.Thread)
	}
	return d
}

// tellPattern says more, and gives a fix that fits better, where a misuse is of a well-known kind.
func (p *process) tellPattern(d *draft, m *misuse) {
	order, closing := membersOutOfOrder(m), p.stillClosing(m)
	outer := m.shutdown
	for outer != nil && outer.Parent != nil {
		outer = outer.Parent
	}
	finalising := outer != nil && outer.Kind == trace.ShutdownInterpreter
	switch {
	case m.kind == trace.HarmNotAllocated:
		d.Title = "an owner freed an object that was never allocated"
		d.Fix = "allocate the object with new or malloc and leave it to that owner, or do not hand it over."
	case m.kind == trace.HarmUnmapped && inInterpreter(m.culprit.Stack):
		d.Title = "a view of mapped memory outlived the mapping"
		d.Fix = "keep the mmap or the SharedMemory open, and a reference to it, " +
			"for as long as any view of it lives, or copy the data."
	case inGoFinalizer(m.culprit.Stack):
		d.Title = "a Go finalizer freed what C still used"
		d.Fix = "keep the Go owner reachable from whatever has its C pointer, or call runtime.KeepAlive after the last use."
	case order != nil:
		d.Title = "an object's parts were destroyed in the wrong order"
		d.say("%s ran %s before %s.", compact(order.owner), order.first.name(), order.second.name())
		d.Fix = "declare the member that is used before its user, as members are destroyed from the last to the first. " +
			"Base classes go after them all, so their destructors must not reach a member."
	case closing != nil:
		d.Title = "a handle was freed before its library had done with it"
		d.say("The block holds a handle that %s had given to %s.", p.shutter(closing), function(closing.Function))
		d.add(p.shutdownStep(closing, ""))
		d.Fix = fmt.Sprintf("keep the handle's memory until the library reports that %s is complete.",
			function(closing.Function))
	case collected(m) && releasesReference(m.user.Stack):
		d.Title = "a reference to a Python object was released once too often"
		d.Fix = "take a reference of its own for this pointer: it was borrowed, " +
			"or a call such as PyModule_AddObject stole it."
	case collected(m) && inCallback(m.user.Stack) && !finalising:
		d.Title = "a Python callback was called after it had been collected"
		d.say("The block was part of a Python callback, of which native code keeps only the address.")
		d.Fix = "keep a reference to the CFUNCTYPE or ffi.callback object for as long as the library may call it."
	case collected(m) && !finalising:
		d.Title = "native code used an object that Python had collected"
		d.Fix = "keep a reference to the object for as long as native code has its address."
	case finalising && m.user.Thread == m.culprit.Thread && m.user.Time <= outer.End:
		d.Title = "Python's finalisation destroyed something before its user"
		d.Fix = "close the user first, in a with block or with weakref.finalize, " +
			"or have it hold a reference to the owner of what it uses, as py::keep_alive does."
	case finalising:
		d.Fix = interpreterFix(m.user, outer)
	case outer != nil && endsEnvironment(outer) && m.user.Time > outer.End:
		d.Title, d.Fix = "an addon used an environment that had ended", addonFix(m.user)
	}
}

func releasesReference(s *trace.Stack) bool {
	return oneOf("Py_DECREF", "_Py_DECREF", "Py_DecRef")(firstOf(allFrames(s)).frame.Function)
}

func stableParty(a timeline.Act, function spot) string {
	if a.Call == nil || wrapped(a.Call) {
		return function.stable()
	}
	return stableCall(a.Call)
}

// users returns the user's functions. A cleanup that meets its own mark is the user, whatever it then called to abort.
func (p *process) users(m *misuse) []spot {
	found := p.agents(m.user)
	if m.origin == nil || m.origin.Kind != trace.OriginTested || m.origin.Instead != 0 {
		return found
	}
	cleanup := firstNamed(p.agents(m.culprit)).name()
	return found[max(slices.IndexFunc(found, func(s spot) bool { return s.name() == cleanup }), 0):]
}

// account is the sentence that names both parties of a misuse.
func (p *process) account(m *misuse) string {
	user := p.party(m.user, p.users(m))
	caller := pythonCaller(m.user.Stack)
	if own := slices.IndexFunc(p.users(m), isProgramsOwn); own >= 0 && caller.location == nil && m.user.Call == nil {
		caller = p.users(m)[own]
	}
	if caller.location != nil && caller != firstNamed(p.users(m)) {
		user = aside(user, "under "+caller.name())
	}
	if !m.user.Thread.IsMain() {
		user = fmt.Sprintf("On %s, %s", thread(m.user.Thread), user)
	}
	if m.kind == trace.HarmNone {
		return fmt.Sprintf("%s %s, which had never been set.", capital(user), m.use(m.subject()))
	}
	if m.kind == trace.HarmNotAllocated {
		return fmt.Sprintf("%s freed %s.", capital(p.cleaner(m.user)), m.unallocated())
	}
	culprit := p.cleaner(m.culprit)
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
func (p *process) cleaner(a timeline.Act) string {
	found := p.agents(a)
	who := p.party(a, found)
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

// party names who did something: the innermost function that has a name, and the destructor that it ran in.
func (p *process) party(a timeline.Act, found []spot) string {
	name := compact(cmp.Or(firstNamed(found), firstOf(found)))
	switch {
	case a.Call == nil && inInterpreter(a.Stack):
		return cmp.Or(name, "Python")
	case a.Call == nil:
		return cmp.Or(name, "the program")
	case name != "" && wrapped(a.Call):
		return name + ", in an exit handler,"
	case name == "" || generated.MatchString(name) || name == compact(spot{a.Call.Function, source(a.Call.Function)}):
		return introduce(a.Call)
	}
	return fmt.Sprintf("%s, in %s,", name, introduce(a.Call))
}

// wrapped reports an exit handler of TSan's, which stands in for each of the program's own.
func wrapped(c *timeline.Call) bool {
	return c != nil && strings.Contains(c.Function.Symbol(), "at_exit_") && system(c.Function)
}

// leading returns the outermost cleanup among some functions, or else the first that has a name.
func leading(found []spot) spot {
	for _, s := range slices.Backward(found) {
		if isCleanup(s) {
			return s
		}
	}
	return firstNamed(found)
}

// compact names a spot without template arguments, for a list of many.
func compact(s spot) string {
	name := s.name()
	for innerArgument.MatchString(name) && !strings.HasPrefix(name, "<") {
		name = innerArgument.ReplaceAllString(name, "")
	}
	return name
}

// route names the functions that say most of how a thread got somewhere: "dict_free (under agent_quit)".
// Of a long stack it keeps the ends, the entries into libraries and the cleanups, in that order.
func route(found []spot) string {
	const shown = 7
	found = slices.DeleteFunc(slices.Clone(found), func(s spot) bool {
		return s.frame.Function == "" || generated.MatchString(s.frame.Function)
	})
	if n := len(found); n > shown && found[n-1].frame.Function == "main" {
		found = found[:n-1]
	}
	own := slices.IndexFunc(found, isProgramsOwn)
	wanted := []func(i int) bool{
		func(i int) bool { return i == 0 || i == own || i >= len(found)-2 },
		func(i int) bool {
			return found[i].module() != found[i+1].module() || found[i].module() != found[i-1].module() && found[i].module().Main
		},
		func(i int) bool { return found[i].module().Main || i == 1 },
		func(i int) bool { return isCleanup(found[i]) },
		func(int) bool { return true },
	}
	kept := map[string]bool{}
	for _, want := range wanted {
		for i, s := range slices.Backward(found) {
			if name := compact(s); len(kept) < shown && !kept[name] && want(i) {
				kept[name] = true
			}
		}
	}
	var names []string
	for _, s := range found {
		if name := compact(s); kept[name] && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return aside(names[0], "under "+describe.Some(names[1:], shown))
}

// isProgramsOwn tells the program's functions from those of its
// libraries, which their headers may have compiled into it.
func isProgramsOwn(s spot) bool {
	inProgram := s.module() != nil && s.module().Main && !s.location.Background()
	return s.frame.Function != "" && inProgram && !strings.Contains(s.frame.File, "/include/")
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
func (p *process) outcomeOf(m *misuse) string {
	switch {
	case m.report != nil && m.survived:
		return fmt.Sprintf("%s reported it as %s.", m.report.Tool, m.report.Problem)
	case m.report != nil:
		return fmt.Sprintf("%s reported it as %s, and failed the process.", m.report.Tool, m.report.Problem)
	case m.kind == trace.HarmNotAllocated, m.kind == trace.HarmUnmapped:
		return p.died()
	case !m.isFree():
		return "A watchpoint saw every write to it. " + p.died()
	}
	text := "The free and the use were both observed"
	switch r := p.rerun; {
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
