package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// capital starts a sentence with a phrase of ours. A name from the program keeps its case.
func capital(text string) string {
	for _, word := range []string{"the ", "a ", "thread ", "exit ", "key ", "it "} {
		if strings.HasPrefix(text, word) {
			return strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return text
}

func step(t *timeline.Thread, at time.Duration, where trace.Frame, stack *trace.Stack, format string, args ...any) trace.Step {
	s := trace.Step{Time: at, Thread: label(t), Text: fmt.Sprintf(format, args...), Source: where, Stack: stack}
	if t != nil {
		s.PID, s.TID = t.Process.PID, t.TID
	}
	return s
}

// did is the step of an act, whose text follows the name of the function that did it. What happened
// before the trace has none.
func (p *process) did(a timeline.Act, format string, args ...any) trace.Step {
	if a.Thread == nil {
		return trace.Step{}
	}
	who, _ := p.actor(a)
	text := p.who(a) + " " + fmt.Sprintf(format, args...)
	if c := a.Thread.ShutdownAt(a.Time); c != nil && !strings.Contains(text, function(c.Function)) {
		text += ", during " + function(c.Function)
	}
	return step(a.Thread, a.Time, who.frame, a.Stack, "%s", text)
}

// ran is a step at the start of a destructor.
func ran(c *timeline.Call, format string, args ...any) trace.Step {
	var stack *trace.Stack
	if c.Function != nil {
		stack = &trace.Stack{Locations: []*trace.Location{c.Function}}
	}
	where := source(c.Function)
	if v := c.Object.Variable; v != nil && v.File != "" && (where.File == "" || isPlumbing(where)) {
		where = trace.Frame{File: v.File, Line: v.Line}
	}
	return step(c.Thread, c.Start, where, stack, format, args...)
}

// registered is the step in which a destructor was registered.
func (p *process) registered(c *timeline.Call) trace.Step {
	switch {
	case c.Key != nil:
		return p.did(c.Key.Created, "created key %d", c.Key.Index)
	case c.Registration == nil:
		return trace.Step{}
	case c.Object.Variable != nil:
		return p.registering(c, "built %s", variable(c.Object))
	}
	return p.registering(c, "registered %s", function(c.Function))
}

// registering is the step of a call's registration. An initialiser that ends with one has left the
// stack to the loader's frames.
func (p *process) registering(c *timeline.Call, format string, args ...any) trace.Step {
	r := c.Registration
	s := p.did(r.Act, format, args...)
	all := locations(r.Stack)
	if s.Text == "" || len(all) < 2 || r.Call != nil {
		return s
	}
	if caller := all[1]; system(caller) && !strings.Contains(caller.Symbol(), "atexit") && !under(r.Stack, oneOf("pthread_once", "__pthread_once_slow")) {
		s.Text, s.Source = aside("a static initialiser", library(owner(c)))+" "+fmt.Sprintf(format, args...), trace.Frame{}
		if v := c.Object.Variable; v != nil {
			s.Source = trace.Frame{File: v.File, Line: v.Line}
		}
	} else if who, _ := p.actor(r.Act); library(r.Owner) != "" && who.module() != nil && !slices.ContainsFunc(all, func(l *trace.Location) bool { return l.Module == r.Owner }) {
		s.Text = fmt.Sprintf("%s called into %s, which %s", who.name(), r.Owner.Name(), fmt.Sprintf(format, args...))
	}
	return s
}

// started is the step in which a thread was created.
func (p *process) started(t *timeline.Thread) trace.Step {
	if t == nil || t.IsMain() {
		return trace.Step{}
	}
	return p.did(t.Created, "started %s", aside(briefly(t), routine(t)))
}

// exiting is the step in which a thread called exit.
func (p *process) exiting(e *timeline.Exit) trace.Step {
	if who := innermost(e.Stack); who.location != nil && !startsProgram(e.Stack) {
		s := step(e.Thread, e.Time, who.frame, e.Stack, "%s called exit(%d)", who.name(), e.Status)
		if handler, interrupted, ok := signalHandler(e.Stack); ok && handler.location != nil {
			s.Text = fmt.Sprintf("the signal handler %s interrupted %s, and %s", handler.name(), cmp.Or(interrupted.name(), "libc"), s.Text)
		}
		return s
	}
	if e.Thread != nil && !e.Thread.IsMain() {
		return step(e.Thread, e.Time, trace.Frame{}, e.Stack, "the last thread ended, and libc called exit")
	}
	return step(e.Thread, e.Time, trace.Frame{}, e.Stack, "main returned")
}

// began is the step that started the teardown in which a destructor ran.
func (p *process) began(c *timeline.Call) trace.Step {
	if d := c.Dlclose; d != nil {
		return p.closed(d)
	}
	for _, e := range p.Exits {
		if e.Thread == c.Thread && e.Time <= c.Start {
			return p.exiting(e)
		}
	}
	t := c.Thread
	if t.Quit != nil {
		return p.did(*t.Quit, "called pthread_exit")
	}
	at := c.Start
	if i := slices.IndexFunc(t.Phases, func(s timeline.PhaseSpan) bool {
		return s.Phase == timeline.TLSDestructors || s.Phase == timeline.KeyDestructors
	}); i >= 0 {
		at = min(at, t.Phases[i].Start)
	}
	at = max(at-1, 0) // Only the first destructor is seen, and the return came before it.
	if t.Cancelled != nil {
		return step(t, at, trace.Frame{}, nil, "%s was cancelled", cmp.Or(routine(t), "the thread"))
	}
	return step(t, at, trace.Frame{}, nil, "%s returned", cmp.Or(routine(t), "the thread's function"))
}

func (p *process) closed(d *timeline.Dlclose) trace.Step {
	if d.Module == nil {
		return p.did(d.Act, "called dlclose")
	}
	return p.did(d.Act, "called dlclose(%s)", d.Module.Name())
}

// signal names what ended the victim.
func (p *process) signal() string {
	if p.end.Reason == trace.CaptureSignal {
		return trace.SignalName(p.end.Signal)
	}
	return "a caught signal"
}

// died is the sentence on how the process died.
func (p *process) died() string {
	if p.end.Reason != trace.CaptureSignal {
		return fmt.Sprintf("The process crashed there, and its signal handler exited with status %d.", p.Outcome.Code)
	}
	if t := p.thrown(); t != nil {
		return fmt.Sprintf("The process died there with %s, after an uncaught %s.", p.signal(), short(t.Type))
	}
	if message := strings.Join(strings.Fields(p.end.Message), " "); message != "" {
		// An assertion starts with the program, the file and the whole signature of the function.
		if i := strings.Index(message, "Assertion"); i > 0 {
			message = message[i:]
		}
		return fmt.Sprintf("The process died there with %s: %s.", p.signal(), strings.TrimSuffix(clip(message, 160), "."))
	}
	return fmt.Sprintf("The process died there with %s.", p.signal())
}

// crashed is the last step of a crash: the signal, and the calls that led to it.
func (p *process) crashed() trace.Step {
	v, text := p.victim, p.signal()
	if p.end.Code > 0 && (p.end.Signal == sigSEGV || p.end.Signal == sigBUS) && p.end.Code < 0x80 {
		text += fmt.Sprintf(" at %#x", p.end.Fault.Addr)
	}
	found := p.failing()
	names := telling(found)
	var where trace.Frame
	if len(found) > 0 {
		where, text = found[0].frame, text+" in "+names[0]
		if len(names) > 1 {
			text += ", under " + describe.Some(names[1:], len(names))
		}
	} else if v.Call != nil {
		where, text = source(v.Call.Function), text+" in "+function(v.Call.Function)
	}
	if c := v.Thread.ShutdownAt(v.Time); c != nil && !strings.Contains(text, function(c.Function)) {
		text += ", during " + function(c.Function)
	}
	return step(v.Thread, v.Time, where, v.Stack, "%s", text)
}

// waiting says what a thread waits for: "joining thread 2", "on the mutex queue_lock".
func waiting(c *timeline.ThreadCapture) string {
	const guard, largestLock = "guard variable for ", 64
	w, noun := c.Wait, lockNoun(c)
	v := w.On.Variable
	switch {
	case w.Kind == trace.WaitJoin:
		return "joining " + briefly(c.Owner)
	case w.Kind == trace.WaitLoaderLock:
		return "on the dynamic loader's lock"
	case w.Kind == trace.WaitInterpreterLock:
		return "on the GIL"
	case waitsOnPythonLock(c):
		return "on " + pythonLock(c)
	case noun == "":
		return "in " + w.Syscall
	case v != nil && strings.HasPrefix(v.Name, guard):
		return "on the unfinished initialisation of " + short(strings.TrimPrefix(v.Name, guard))
	case v == nil || libraryOwns(v):
		return "on a " + noun
	case v.Name == "" && v.Maker == "":
		return "on a " + noun + " in " + v.Module.Name()
	case v.Name == "":
		return "on a " + noun + " in " + variable(w.On)
	case strings.HasPrefix(v.Type, "pthread_") || strings.HasPrefix(v.Type, "std::") || v.Size <= largestLock:
		return "on the " + noun + " " + variable(w.On)
	}
	return "on a " + noun + " in " + variable(w.On)
}

var lockNouns = map[trace.WaitKind]string{
	trace.WaitMutex:     "mutex",
	trace.WaitRWLock:    "read-write lock",
	trace.WaitCondition: "condition variable",
	trace.WaitSemaphore: "semaphore",
	trace.WaitBarrier:   "barrier",
	trace.WaitOnce:      "one-time initialisation",
}

// futexNouns name a bare futex after the part of a language's library, or of GLib, that waits on it.
var futexNouns = []struct{ part, noun string }{
	{"::condvar::", "condition variable"},
	{"::mutex::", "mutex"},
	{"::rwlock::", "read-write lock"},
	{"::mpmc::", "channel"},
	{"_State_baseV2::wait", "future"},
	{"thread::scoped::", "scope of threads"},
	{"::park", "call of thread::park"},
	{"g_cond_wait", "condition variable"},
	{"g_mutex_lock", "mutex"},
}

// lockNoun names the kind of object in memory that a thread waits on, or returns nothing.
func lockNoun(c *timeline.ThreadCapture) string {
	if c.Wait.Kind != trace.WaitFutex {
		return lockNouns[c.Wait.Kind]
	}
	for _, k := range futexNouns {
		if under(c.Stack, func(f string) bool { return f == k.part || plumbing.MatchString(f) && strings.Contains(f, k.part) }) {
			return k.noun
		}
	}
	return "futex"
}

// doing says what a captured thread was doing, after "was".
func doing(c *timeline.ThreadCapture) string {
	text := "running"
	if c.Wait.Kind == trace.WaitSleep {
		text = "asleep"
	} else if c.Wait.Kind != trace.WaitNone && c.State == trace.Blocked {
		text = "blocked " + waiting(c)
	}
	if c.Call != nil {
		return aside(text+" in "+destructor(c.Call), position(innermost(&trace.Stack{Locations: inner(c.Stack)}).frame))
	}
	if s := innermost(c.Stack); s.location != nil && !startsProgram(c.Stack) {
		if s.name() == "main" {
			return aside(text, position(s.frame))
		}
		return aside(text+" in "+s.name(), position(s.frame))
	}
	if c.Phase >= timeline.ExitHandlers && c.Phase <= timeline.ELFDestructors {
		return "finishing exit"
	}
	return text
}

// meanwhile says what the captured threads were doing, other than those given. Threads with one stack count as one.
func (p *process) meanwhile(except ...*timeline.Thread) string {
	const shown = 3
	var groups [][]*timeline.ThreadCapture
	index := map[*trace.Stack]int{}
	for _, c := range p.captured() {
		if slices.Contains(except, c.Thread) {
			continue
		}
		if i, ok := index[c.Stack]; ok {
			groups[i] = append(groups[i], c)
		} else {
			index[c.Stack], groups = len(groups), append(groups, []*timeline.ThreadCapture{c})
		}
	}
	slices.SortStableFunc(groups, func(a, b []*timeline.ThreadCapture) int { return cmp.Compare(a[0].Thread.Number, b[0].Thread.Number) })
	var parts []string
	rest := 0
	for i, g := range groups {
		switch {
		case i >= shown:
			rest += len(g)
		case len(g) > 1:
			parts = append(parts, fmt.Sprintf("%d threads were %s", len(g), doing(g[0])))
		case g[0].Thread.IsMain():
			parts = append(parts, "main was "+doing(g[0]))
		default:
			parts = append(parts, briefly(g[0].Thread)+" was "+doing(g[0]))
		}
	}
	if rest > 0 {
		parts = append(parts, describe.Count(rest, "more thread")+" lived")
	}
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, "; ") + "."
}

// blame makes a draft the explanation of the crash, with the crash as its last step.
func (p *process) blame(d *draft, c claim) *draft {
	d.claim, d.Meanwhile = c, p.meanwhile(p.victim.Thread)
	d.add(p.stopStep(), p.crashed())
	found := p.failing()
	d.Parties = append(d.Parties, firstOf(found).frame.Function)
	// Two bugs in one stripped library differ in how it was entered.
	if first := firstOf(found); first.frame.Function == "" && library(first.module()) != "" {
		entry := firstNamed(found)
		d.identity, d.Parties = append(d.identity, entry.stable()), append(d.Parties, entry.frame.Function)
	}
	d.Parties = append(append(d.Parties, callParties(p.victim.Call)...), routine(p.victim.Thread))
	return d
}
