package text

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// nameWidth is the length beyond which a name loses its template arguments.
const nameWidth = 72

var plainSpelling = strings.NewReplacer(
	"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string",
	"std::__cxx11::", "std::", "std::__1::", "std::", "[abi:cxx11]", "", "(anonymous namespace)::", "",
)

// Short shortens a C++ or Rust name. It drops what programmers do not write, and then
// replaces template arguments and parameters with "...", the deepest first, until the name fits a line.
func Short(name string) string {
	name = plainSpelling.Replace(name)
	for depth := 3; depth >= 0 && len(name) > nameWidth; depth-- {
		name = elide(name, depth)
	}
	return Clip(name, 2*nameWidth)
}

// Brief is [Short] for a name in a sentence or a narrow column. It also drops outer scopes, down to the last two.
func Brief(name string) string {
	const briefWidth = 40
	if strings.HasPrefix(name, madeBy) {
		return name
	}
	name = Short(name)
	var scopes []int
	for i, depth := 0, 0; i < len(name); i++ {
		switch {
		case name[i] == '<' || name[i] == '(' || name[i] == '{':
			depth++
		case name[i] == '>' || name[i] == ')' || name[i] == '}':
			depth--
		case depth == 0 && strings.HasPrefix(name[i:], "::"):
			scopes = append(scopes, i+len("::"))
		}
	}
	start := 0
	for ; len(name)-start > briefWidth && len(scopes) > 1; scopes = scopes[1:] {
		start = scopes[0]
	}
	if n := len(scopes); len(name)-start > briefWidth && n > 0 && strings.HasPrefix(name[scopes[n-1]:], "~") {
		start = scopes[n-1] // A destructor names its class.
	}
	return name[start:]
}

// elide replaces what is nested in more than keep brackets.
func elide(name string, keep int) string {
	if keep == 0 && strings.HasPrefix(name, "<") {
		return name // In Rust's <Type as Trait>::method, the brackets hold the name itself.
	}
	var b strings.Builder
	depth, start := 0, 0
	for i := 0; i < len(name); i++ {
		// The brackets of operator<< and of -> open and close nothing.
		if strings.HasSuffix(name[:i], "operator") || name[i] == '-' {
			if i = len(name) - len(strings.TrimLeft(name[i:], "<>=-")); i == len(name) {
				break
			}
		}
		switch name[i] {
		case '<', '(':
			if depth++; depth == keep+1 {
				b.WriteString(name[start : i+1])
				start = i + 1
			}
		case '>', ')':
			if depth--; depth == keep && i-start > len("...") {
				b.WriteString("...")
				start = i
			}
		}
	}
	if depth != 0 {
		return name
	}
	return b.String() + name[start:]
}

// SignalFrame stands for the frame that the kernel makes for a signal, between a handler and the code that it interrupted.
const SignalFrame = "<signal handler called>"

// Frames returns the lines of a stack that a location makes, innermost first: at least one, and each with a name.
func Frames(l *trace.Location) []trace.Frame {
	switch {
	case l == nil || len(l.Frames) == 0 && !l.Signal:
		return []trace.Frame{{Function: l.Name()}}
	case l.Signal:
		return []trace.Frame{{Function: SignalFrame}}
	}
	frames := slices.Clone(l.Frames)
	for i := range frames {
		if frames[i].Function == "" {
			frames[i].Function = (&trace.Location{Module: l.Module, Addr: l.Addr}).Name()
		}
	}
	return frames
}

// Source formats a position as "file.c:14", or returns "" if there is none.
func Source(file string, line int) string {
	switch {
	case file == "":
		return ""
	case line <= 0:
		return path.Base(file)
	}
	return path.Base(file) + ":" + strconv.Itoa(line)
}

// Caller returns the innermost frame of a stack that the program's author wrote: one outside
// the system's modules and, if there is such a frame, not from the C++ or Rust standard library.
// The location is nil if there is none.
func Caller(s *trace.Stack) (*trace.Location, trace.Frame) {
	first := s.Caller()
	if first == nil {
		return nil, trace.Frame{}
	}
	for _, l := range s.Locations {
		if l == nil || l.Background() {
			continue
		}
		if len(l.Frames) == 0 {
			return l, trace.Frame{Function: l.Name()}
		}
		for _, f := range l.Frames {
			if f.Function != "" && !Standard(f.Function, f.File) {
				return l, f
			}
		}
	}
	return first, trace.Frame{Function: first.Name()}
}

// Standard reports whether a function is from the C++, Rust or Python standard library, or the C runtime's start files.
func Standard(function, file string) bool {
	function = strings.TrimPrefix(function, "<")
	for _, prefix := range []string{"std::", "__gnu_cxx::", "__gthread_", "core::", "alloc::"} {
		if strings.HasPrefix(function, prefix) {
			return true
		}
	}
	if timeline.InPythonLibrary(file) {
		return true
	}
	return function == "_start" || function == "atexit" || strings.HasPrefix(file, "/rustc/") || strings.Contains(file, "/include/c++/")
}

// Site names the [Caller] of a stack, as in "unload_cache (main.c:31)", or returns "".
func Site(s *trace.Stack) string {
	l, f := Caller(s)
	switch {
	case l == nil:
		return ""
	case f.File != "":
		return Short(f.Function) + " (" + Source(f.File, f.Line) + ")"
	case len(l.Frames) > 0 && l.Module != nil && !l.Module.Main:
		return Short(f.Function) + " (" + l.Module.Name() + ")"
	}
	return Short(f.Function)
}

// Label names a thread in a word or two: "main", its own name, or "thread 3".
func Label(t *timeline.Thread) string {
	switch {
	case t == nil:
		return "an unknown thread"
	case t.IsMain():
		return "main"
	case t.Named && t.Name != "":
		return t.Name
	}
	return "thread " + strconv.Itoa(t.Number)
}

// Thread names a thread uniquely in its process: `main`, `thread 2 "io"` or `thread 3`.
func Thread(t *timeline.Thread) string {
	if t != nil && !t.IsMain() && t.Named && t.Name != "" {
		return fmt.Sprintf(`thread %d "%s"`, t.Number, t.Name)
	}
	return Label(t)
}

// Routine names what a thread was started to run, or returns "". Where that is only
// the standard library's trampoline, it names the function that created the thread.
func Routine(entry *trace.Location, created *trace.Stack) string {
	if entry != nil && !Standard(entry.Symbol(), "") && !entry.Background() {
		return Brief(entry.Symbol())
	}
	if l, f := Caller(created); l != nil {
		return "started in " + Brief(f.Function)
	}
	if entry != nil {
		return Brief(entry.Symbol())
	}
	return ""
}

const madeBy = "the static made by "

// Data names what a pointer points to. A variable without a name is known by the function that made it.
func Data(p trace.Pointer) string {
	if v := p.Variable; v != nil && v.Name == "" && v.Maker != "" {
		return madeBy + Brief(v.Maker)
	}
	return p.Name()
}

// Object names a runtime object, as in "ONNX Runtime session 2".
func Object(o *timeline.Object) string { return fmt.Sprintf("%s %s %d", o.Runtime, o.Type, o.Number) }

// Outcome says how a process ended, as the predicate of a sentence.
func Outcome(o trace.Outcome) string {
	switch o.Kind {
	case trace.OutcomeExit:
		return "exited with status " + strconv.Itoa(o.Code)
	case trace.OutcomeSignal:
		return "was killed by " + trace.SignalName(o.Signal)
	case trace.OutcomeTimeout:
		return "timed out"
	case trace.OutcomeDetached:
		return "was left running"
	}
	return "was still running when the trace stopped"
}

// Kind names a kind of destructor in prose.
func Kind(k trace.DestructorKind) string {
	switch k {
	case trace.KeyDestructor:
		return "key destructor"
	case trace.TLSDestructor:
		return "thread_local destructor"
	case trace.ExitHandler:
		return "exit handler"
	case trace.ELFDestructor:
		return "ELF destructor"
	}
	return "destructor"
}

// Call names a run of a destructor, as in "exit handler ~Log for log".
func Call(c *timeline.Call) string {
	s := Kind(c.Kind) + " " + Brief(c.Function.Symbol())
	switch {
	case c.Kind == trace.KeyDestructor && c.KeyIndex >= 0:
		s += " for key " + strconv.Itoa(c.KeyIndex)
		if c.Key != nil && c.Key.Holder.Variable != nil && c.Key.Holder.Variable.Name != "" {
			s += " (" + Brief(c.Key.Holder.Name()) + ")"
		}
	case c.Kind != trace.KeyDestructor && c.Object.Variable != nil:
		s += " for " + Brief(Data(c.Object))
	}
	if c.Kind == trace.KeyDestructor && c.Round > 1 {
		s += ", round " + strconv.Itoa(c.Round)
	}
	return s
}

// Wait says what a captured thread waits for, as in `joining thread 2 "io"`, or returns "".
func Wait(c *timeline.ThreadCapture) string {
	w, on, owner := c.Wait, "", ""
	if w.On.Addr != 0 || w.On.Variable != nil {
		on = " " + Brief(Data(w.On))
	}
	switch o := c.Owner; {
	case o == nil && w.Owner != 0:
		owner = "tid " + strconv.Itoa(w.Owner)
	case o == nil:
	case o.Process != c.Thread.Process:
		owner = Thread(o) + " of the parent, which the fork did not copy"
	case o.Fate == timeline.Finished && o.End <= c.Time:
		owner = Thread(o) + ", which has exited"
	default:
		owner = Thread(o)
	}
	// named gives "mutex lock", or "a mutex" for one that has neither name nor address.
	named := func(noun string) string {
		if on == "" {
			return "a " + noun
		}
		return noun + on
	}
	var s string
	switch w.Kind {
	case trace.WaitNone:
		return ""
	case trace.WaitSleep:
		return "sleeping"
	case trace.WaitJoin:
		if s, owner = "joining "+owner, ""; w.Owner == 0 {
			s += "a thread"
		}
	case trace.WaitMutex:
		s = "waiting for " + named("mutex")
	case trace.WaitLoaderLock:
		s = "waiting for the loader lock"
	case trace.WaitInterpreterLock:
		s = "waiting for the GIL"
	case trace.WaitRWLock:
		s = "waiting for " + named("read-write lock")
	case trace.WaitCondition:
		s = "waiting on " + named("condition variable")
	case trace.WaitOnce:
		s = "waiting for " + named("one-time initialization")
	case trace.WaitSemaphore, trace.WaitBarrier, trace.WaitFutex:
		s = "waiting on " + named(w.Kind.String())
	default:
		if s = "in " + w.Syscall; w.Syscall == "" {
			s += "a system call"
		}
	}
	if owner != "" {
		s += ", held by " + owner
	}
	if w.Timed {
		s += ", with a time limit"
	}
	return s
}
