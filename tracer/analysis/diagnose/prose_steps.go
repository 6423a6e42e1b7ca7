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

// This file has the steps of evidence that findings share. A step without a text is left out, so
// each may be asked for something that did not happen.

func step(
	t *timeline.Thread, at time.Duration, where trace.Frame, stack *trace.Stack, format string, args ...any,
) trace.Step {
	s := trace.Step{Time: at, Text: fmt.Sprintf(format, args...), Source: where, Stack: stack}
	if t != nil {
		s.PID, s.TID, s.Thread = t.Process.PID, t.TID, describe.Label(t)
	}
	return s
}

// noted is a step that has no place in the code.
func noted(t *timeline.Thread, at time.Duration, format string, args ...any) trace.Step {
	return step(t, at, trace.Frame{}, nil, format, args...)
}

// atCapture is a step at the moment and place in which a thread was captured.
func atCapture(c *timeline.ThreadCapture, format string, args ...any) trace.Step {
	return step(c.Thread, c.Time, innermost(c.Stack).frame, c.Stack, format, args...)
}

func stillDoing(c *timeline.ThreadCapture) trace.Step { return atCapture(c, "still %s", doing(c)) }

// did is the step of an act, whose text follows the name of the function that did it. What happened
// before the trace has none.
func (w *wording) did(a timeline.Act, format string, args ...any) trace.Step {
	if a.Thread == nil {
		return trace.Step{}
	}
	who, _ := w.actor(a)
	text := w.who(a) + " " + fmt.Sprintf(format, args...)
	return step(a.Thread, a.Time, who.frame, a.Stack, "%s", during(text, a))
}

// during adds to a text the shutdown call that an act was in, unless the text names it.
func during(text string, a timeline.Act) string {
	if c := a.Thread.ShutdownAt(a.Time); c != nil && !strings.Contains(text, function(c.Function)) {
		return text + ", during " + function(c.Function)
	}
	return text
}

// who names the function that did something, for the start of a step.
func (w *wording) who(a timeline.Act) string {
	who, _ := w.actor(a)
	if generated.MatchString(who.name()) {
		return aside("a static initialiser", library(who.module()))
	}
	// Nameless code of a library goes by the exported function that the library was entered through.
	if entry := entryOf(who.module(), spots(inner(a.Stack))); who.frame.Function == "" && entry.location != nil {
		return aside(entry.name(), library(who.module()))
	}
	return cmp.Or(who.name(), "the program")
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

// entered is the step in which a destructor, which may be nil, began.
func entered(c *timeline.Call) trace.Step {
	if c == nil {
		return trace.Step{}
	}
	return ran(c, "%s began", destructor(c))
}

func completed(c *timeline.Call) trace.Step { return ran(c, "%s ran", destructor(c)) }

func (w *wording) created(k *timeline.Key) trace.Step {
	return w.did(k.Created, "created key %d", k.Index)
}

// registered is the step in which a destructor was registered.
func (w *wording) registered(c *timeline.Call) trace.Step {
	switch {
	case c == nil:
		return trace.Step{}
	case c.Key != nil:
		return w.created(c.Key)
	case c.Registration == nil:
		return trace.Step{}
	case c.Object.Variable != nil:
		return w.registering(c, "built "+variable(c.Object))
	}
	return w.registering(c, "registered "+function(c.Function))
}

// registering is the step of a call's registration. An initialiser that ends with one has left the
// stack to the loader's frames.
func (w *wording) registering(c *timeline.Call, deed string) trace.Step {
	r := c.Registration
	s := w.did(r.Act, "%s", deed)
	all := locations(r.Stack)
	if s.Text == "" || len(all) < 2 || r.Call != nil {
		return s
	}
	who, _ := w.actor(r.Act)
	once := under(r.Stack, oneOf("pthread_once", "__pthread_once_slow"))
	switch {
	case system(all[1]) && !strings.Contains(all[1].Symbol(), "atexit") && !once:
		s.Text, s.Source = aside("a static initialiser", library(owner(c)))+" "+deed, trace.Frame{}
		if v := c.Object.Variable; v != nil {
			s.Source = trace.Frame{File: v.File, Line: v.Line}
		}
	case library(r.Owner) != "" && who.module() != nil && !onStack(r.Stack, r.Owner):
		s.Text = fmt.Sprintf("%s called into %s, which %s", who.name(), r.Owner.Name(), deed)
	}
	return s
}

// started is the step in which a thread was created.
func (w *wording) started(t *timeline.Thread) trace.Step {
	if t == nil || t.IsMain() {
		return trace.Step{}
	}
	return w.did(t.Created, "started %s", aside(briefly(t), routine(t)))
}

// leftUnjoined is the step in which a joinable thread finished.
func leftUnjoined(t *timeline.Thread) trace.Step {
	what := cmp.Or(routine(t), "the thread's function")
	return step(t, t.End, source(t.Entry()), nil, "%s returned, and nobody joined it", what)
}

// exiting is the step in which a thread called exit.
func (w *wording) exiting(e *timeline.Exit) trace.Step {
	if who := innermost(e.Stack); who.location != nil && !startsProgram(e.Stack) {
		s := step(e.Thread, e.Time, who.frame, e.Stack, "%s called exit(%d)", who.name(), e.Status)
		if handler, interrupted, ok := signalHandler(e.Stack); ok && handler.location != nil {
			s.Text = fmt.Sprintf("the signal handler %s interrupted %s, and %s",
				handler.name(), cmp.Or(interrupted.name(), "libc"), s.Text)
		}
		return s
	}
	if e.Thread != nil && !e.Thread.IsMain() {
		return step(e.Thread, e.Time, trace.Frame{}, e.Stack, "the last thread ended, and libc called exit")
	}
	return step(e.Thread, e.Time, trace.Frame{}, e.Stack, "main returned")
}

// firstExit is the step of the first call of exit.
func (w *wording) firstExit() trace.Step {
	if len(w.Exits) == 0 {
		return trace.Step{}
	}
	return w.exiting(w.Exits[0])
}

// began is the step that started the teardown in which a destructor ran.
func (w *wording) began(c *timeline.Call) trace.Step {
	if c == nil {
		return trace.Step{}
	}
	if c.Dlclose != nil {
		return w.closed(c.Dlclose)
	}
	for _, e := range w.Exits {
		if e.Thread == c.Thread && e.Time <= c.Start {
			return w.exiting(e)
		}
	}
	t := c.Thread
	if t.Quit != nil {
		return w.did(*t.Quit, "called pthread_exit")
	}
	at := c.Start
	if i := slices.IndexFunc(t.Phases, func(s timeline.PhaseSpan) bool {
		return s.Phase == timeline.TLSDestructors || s.Phase == timeline.KeyDestructors
	}); i >= 0 {
		at = min(at, t.Phases[i].Start)
	}
	at = max(at-1, 0) // Only the first destructor is seen, and the return came before it.
	if t.Cancelled != nil {
		return noted(t, at, "%s was cancelled", cmp.Or(routine(t), "the thread"))
	}
	return noted(t, at, "%s returned", cmp.Or(routine(t), "the thread's function"))
}

// closed is the step of a call of dlclose, which may be nil.
func (w *wording) closed(d *timeline.Dlclose) trace.Step {
	switch {
	case d == nil:
		return trace.Step{}
	case d.Module == nil:
		return w.did(d.Act, "called dlclose")
	}
	return w.did(d.Act, "called dlclose(%s)", d.Module.Name())
}

// called is the step of a call to a runtime's API.
func (w *wording) called(o *timeline.Object, use timeline.Use) trace.Step {
	who := w.client(o, use.Act)
	name := cmp.Or(who.name(), "the program")
	if generated.MatchString(name) {
		name = "a static initialiser"
	}
	return step(use.Thread, use.Since, who.frame, use.Stack, "%s called %s", name, use.API)
}

// shutdownStep is the step of a shutdown call, which may be nil.
func (w *wording) shutdownStep(c *timeline.ShutdownCall) trace.Step {
	if c == nil {
		return trace.Step{}
	}
	caller := firstNamed(w.callers(c))
	who := cmp.Or(lineage([]spot{caller}), w.shutter(c))
	return step(c.Thread, c.Time, caller.frame, c.Stack, "%s called %s", who, function(c.Function))
}

// stopStep is the step of the signal that the process was stopping for. It is empty if there was none.
func (w *wording) stopStep() trace.Step {
	s := w.Stop
	if s == nil {
		return trace.Step{}
	}
	text := trace.SignalName(s.Number)
	switch {
	case s.Sender == w.PID:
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
	return step(cmp.Or(s.Thread, w.Main()), s.Time, source(s.Handler), nil, "%s", text)
}

// crashed is the last step of a crash: the signal, and the calls that led to it.
func (w *wording) crashed() trace.Step {
	v, text := w.victim, w.signal()
	if w.end.Code > 0 && (w.end.Signal == sigSEGV || w.end.Signal == sigBUS) && w.end.Code < 0x80 {
		text += fmt.Sprintf(" at %#x", w.end.Fault.Addr)
	}
	found := w.failing()
	names := telling(found)
	var where trace.Frame
	if len(found) > 0 {
		where, text = found[0].frame, text+" in "+names[0]+beneath(names[1:])
	} else if v.Call != nil {
		where, text = source(v.Call.Function), text+" in "+function(v.Call.Function)
	}
	return step(v.Thread, v.Time, where, v.Stack, "%s", during(text, v.Act))
}

// extended returns a step with more at the end of its text.
func extended(s trace.Step, more string) trace.Step {
	s.Text += more
	return s
}
