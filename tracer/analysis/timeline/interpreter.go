package timeline

import (
	"regexp"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Interpreted is what an interpreter knows of a thread, beside its name and its body.
type Interpreted struct {
	// Awaited marks a thread that the interpreter waits for before it shuts down.
	Awaited bool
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
	t.Interpreted.Awaited = e.Awaited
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
