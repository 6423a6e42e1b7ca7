package trace

// InterpreterThread is what an interpreter, such as Python, knows of the thread Thread. It is recorded when
// the thread is started, when the interpreter begins to shut down, and in a [Capture].
type InterpreterThread struct {
	At
	Thread int
	// Name, unless it is empty, takes the place of every [ThreadName].
	Name string
	// Body is the function that the thread was started to run, or nil.
	Body *Location
	// Awaited marks a thread that the interpreter waits for before it shuts down: in Python, one that is no daemon.
	Awaited bool
	// Stack is set when the interpreter begins to shut down, which destroys it. It has interpreted frames only.
	Stack *Stack
	// Iterating reports that the thread is inside a loop over a collection or a range, which may well end by itself.
	Iterating bool
}

// InterpreterState is the state of the interpreter in the latest [Capture] of its process.
type InterpreterState struct {
	At
	// Closed reports that shutdown has gone so far that only its own thread may run interpreted code.
	Closed bool
	// Holder is the thread that holds the main interpreter's lock, or 0.
	Holder int
}

// Background reports code of the system or of an interpreter itself, whose frames a reader seldom wants.
func (l *Location) Background() bool {
	return l != nil && l.Module != nil && (l.Module.System || l.Module.Interpreter && !l.Interpreted)
}

// InterpreterClose is the point in the thread's [Shutdown] of an interpreter at which the program's
// exit callbacks have run, no other thread may run interpreted code any more, and the teardown of modules begins.
type InterpreterClose struct{ At }
