package trace

import "time"

// ProcessStart introduces a process and its main thread, whose TID is the PID.
type ProcessStart struct {
	At
	// Parent and ParentThread are 0 for the root command.
	Parent, ParentThread int
	// Forked reports that the process inherits its parent's command, modules,
	// keys and handlers, and the thread-local state of ParentThread alone.
	Forked bool
}

// Exec gives a process a new program. It ends every other thread and forgets all
// modules and registrations. A process that was not forked starts with one.
type Exec struct {
	At
	Path    string
	Command []string
	// Arch is "amd64" or "i386".
	Arch string
	// Caller is the id that the calling thread had. It goes on as the main thread.
	Caller int
}

// ProcessExit ends a process and any of its threads that have not ended. A
// process that outlives the trace ends with [OutcomeDetached].
type ProcessExit struct {
	At
	Outcome Outcome
}

// Exit is a call to exit, which goes on to run the exit handlers.
type Exit struct {
	At
	Status int
	Stack  *Stack
}

// Load maps a module. Stack is that of dlopen, and nil at start-up.
type Load struct {
	At
	Module *Module
	Stack  *Stack
}

// Unload reports that a module was unmapped, at some moment between Since and Time.
type Unload struct {
	At
	Module *Module
	Since  time.Duration
}

// Dlclose is a call to dlclose, which may or may not unmap anything. Module is
// nil for an unknown handle.
type Dlclose struct {
	At
	Module *Module
	Stack  *Stack
}

// DlcloseReturn ends the thread's innermost [Dlclose].
type DlcloseReturn struct{ At }
