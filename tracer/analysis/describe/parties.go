package describe

import (
	"fmt"
	"strconv"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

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
		s, owner = "joining "+owner, ""
		if w.Owner == 0 {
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
		s = "in " + w.Syscall
		if w.Syscall == "" {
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
