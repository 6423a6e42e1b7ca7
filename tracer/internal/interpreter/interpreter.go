// Package interpreter is the seam between the recorder and the interpreters whose programs it can see into.
// Each has a package below this one. All of them read the process from outside, and load nothing into it.
package interpreter

import (
	"io"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Interpreter is an interpreter as one process has loaded it.
type Interpreter interface {
	// Look starts to read a process. The memory may be corrupt: that cuts the answers short, in bounded time.
	Look(memory io.ReaderAt) View
}

// View is an interpreter at one moment. It knows threads by their pthread_t, and its
// answers are exact only for those that cannot run interpreted code while it is in use.
type View interface {
	// Calls places a thread's interpreted calls among its native frames.
	Calls(handle uint64, native []unwind.Frame, complete bool) Calls
	// Thread describes a thread, and reports whether it is running interpreted code.
	Thread(handle uint64) (Thread, bool)
	// Starting describes the thread that another is starting, and reports whether the interpreter is starting one.
	Starting(creator uint64) (Thread, bool)
	// State describes the interpreter as a whole.
	State() State
}

// Calls is the interpreted part of a stack. Every list has its innermost call first.
type Calls struct {
	// In holds the calls that a native frame is running, by the index of that frame.
	In map[int][]trace.Frame
	// Beyond holds those whose native frames were not reached.
	Beyond []trace.Frame
	// Cut reports that outer calls could not be read.
	Cut bool
}

// Thread is what an interpreter knows of a thread.
type Thread struct {
	// Name is empty for a thread that the program has no name for.
	Name string
	// Body is the function that the thread was started to run, or zero.
	Body trace.Frame
	// Awaited marks a thread that the interpreter waits for before it shuts down.
	Awaited bool
	// Iterating reports that it is inside a loop over a collection or a range, which may well end by itself.
	Iterating bool
	// Joins is the thread that this one is joining in the interpreter's own way, or 0.
	Joins uint64
	// JoinsAll reports that it is waiting for every thread that is Awaited.
	JoinsAll bool
}

// State is the state of a whole interpreter.
type State struct {
	// Closed reports that shutdown has gone so far that only its own thread may run interpreted code.
	Closed bool
	Locks  []Lock
}

// Lock is a lock that a thread needs in order to run interpreted code.
type Lock struct {
	// Addr and Size bound the words that its waiters wait on.
	Addr, Size uint64
	// Holder is the thread that has the lock, or 0.
	Holder uint64
}
