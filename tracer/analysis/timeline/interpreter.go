package timeline

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Interpreted is what an interpreter knows of a thread, beside its name and its body.
type Interpreted struct {
	// Awaited marks a thread that the interpreter waits for before it shuts down.
	Awaited bool
	// Iterating reports that it was last seen inside a loop that may well end by itself.
	Iterating bool
	// Stack, which may be nil, is what the thread was running at Time, when that shutdown began.
	Stack *trace.Stack
	Time  time.Duration

	named bool
}

func (p *Process) interpret(at time.Duration, e *trace.InterpreterThread) {
	t := p.running(e.Thread)
	// The main thread of a forked child still runs under the name and the function that it had in the parent.
	if t == nil || t.IsMain() {
		return
	}
	if t.Interpreted == nil {
		t.Interpreted = &Interpreted{}
	}
	t.Interpreted.Awaited, t.Interpreted.Iterating = e.Awaited, e.Iterating
	if e.Name != "" {
		t.Name, t.Named, t.Interpreted.named = e.Name, true, true
	}
	if e.Body != nil {
		t.Body = e.Body
	}
	if e.Stack != nil {
		t.Interpreted.Stack, t.Interpreted.Time = e.Stack, at
		t.eventful = true
	}
}

// hasInterpretedName reports a name that the kernel's, which is cut to 15 bytes, must not replace.
func (t *Thread) hasInterpretedName() bool { return t.Interpreted != nil && t.Interpreted.named }

var pythonLibrary = regexp.MustCompile(`^<frozen |/lib(64)?/python3\.\d+/`)

// InPythonLibrary reports whether a source file is part of Python's standard library.
func InPythonLibrary(file string) bool {
	return pythonLibrary.MatchString(file) && !strings.Contains(file, "-packages/")
}

// InPython reports whether a stack has a function of Python's standard library, given with its
// file as in "threading.py".
func InPython(s *trace.Stack, file, function string) bool {
	is := func(f trace.Frame) bool { return f.Function == function && strings.HasSuffix(f.File, "/"+file) }
	return s != nil && slices.ContainsFunc(s.Locations, func(l *trace.Location) bool {
		return l != nil && l.Interpreted && slices.ContainsFunc(l.Frames, is)
	})
}

// phaseOnStack tells the teardowns of Python that no event has shown: one that began before ortrace joined, and that
// of a worker of multiprocessing, which runs its finalisers, waits for its threads and then leaves by os._exit.
func phaseOnStack(s *trace.Stack) Phase {
	finalises := func(l *trace.Location) bool {
		return l != nil && !l.Guessed && strings.Contains(l.Symbol(), "Py_Finalize")
	}
	switch {
	case s != nil && slices.ContainsFunc(s.Locations, finalises):
		return InterpreterShutdown
	case InPython(s, "multiprocessing/util.py", "_exit_function") || InPython(s, "threading.py", "_shutdown"):
		return Shutdown
	}
	return Running
}

// Step is a part of an interpreter's shutdown. Its Function has only a name.
type Step struct {
	Start, End time.Duration
	Function   *trace.Location
}

func stepNamed(name string) *trace.Location {
	return &trace.Location{Frames: []trace.Frame{{Function: name}}}
}

var (
	awaitingThreads = stepNamed("the wait for non-daemon threads")
	callingAtExit   = stepNamed("atexit functions")
	clearingModules = stepNamed("the teardown of modules")
)

func (t *Thread) closeInterpreter(at time.Duration) {
	if c := t.live.shutdown; c != nil && c.closed == 0 {
		c.closed = max(at, c.Time)
	}
}

// Steps returns the parts of an interpreter's shutdown, or nothing if they were not seen. Only the start of the last
// has an event. The first, which is left out if there was nobody to wait for, ends with the last thread that it awaits.
func (c *ShutdownCall) Steps() []Step {
	if c.Kind != trace.ShutdownInterpreter || c.Finished && c.closed == 0 {
		return nil
	}
	closed, joined := cmp.Or(c.closed, c.End), c.Time
	for _, t := range c.Thread.Process.Threads {
		if t.Interpreted != nil && t.Interpreted.Awaited && t != c.Thread && t.Start < closed {
			joined = min(max(joined, t.End), closed)
		}
	}
	steps := []Step{{c.Time, joined, awaitingThreads}, {joined, closed, callingAtExit}, {closed, c.End, clearingModules}}
	return slices.DeleteFunc(steps, func(s Step) bool { return s.End <= s.Start })
}
