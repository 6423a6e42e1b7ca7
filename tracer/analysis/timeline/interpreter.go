package timeline

import (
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

// InPython reports whether a stack has a function of Python's standard library, given with its file as in "threading.py".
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
