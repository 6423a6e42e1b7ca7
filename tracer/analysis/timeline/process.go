package timeline

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Process is one program that a pid ran.
type Process struct {
	PID     int
	Path    string
	Command []string
	Arch    string
	// Parent and ParentThread made the process. Previous and Next are the programs that the pid ran before and after.
	Parent         *Process
	ParentThread   *Thread
	Previous, Next *Process
	// Forked reports that the program is a copy of Parent's. Lost are the parent's
	// other threads at the fork, which the copy does not have.
	Forked bool
	Lost   []*Thread

	Start, End time.Duration
	// Outcome is unknown for a program that was replaced by Next.
	Outcome trace.Outcome

	// Threads starts with the main thread. Groups holds those that were folded.
	Threads []*Thread
	Groups  []*Group
	Modules []*Module
	// Keys has the keys that were created, deleted or not.
	Keys []*Key
	// Handlers are the registered exit handlers, whether they ran or not.
	Handlers []*Registration
	Exits    []*Exit
	Dlcloses []*Dlclose
	// FailedKeys and FailedThreads are the creations that returned an error.
	FailedKeys, FailedThreads []*Failure
	// StrayDeletes are the deletions of keys that did not exist. Each has only Index, Deleted and Value.
	StrayDeletes []*Key
	Throws       []*Throw
	Captures     []*Capture
	Objects      []*Object
	// Signals are the stop signals that reached the process. Stop is the one that it stopped for, or nil.
	Signals   []*Signal
	Stop      *Signal
	Shutdowns []*ShutdownCall
	Startups  []*Startup
	Extras    []Extra

	// invoked is the name under which the program was run, if that is known.
	invoked string
	// held, if set, runs from the capture of the process's end until ortrace had let go of it.
	held *Window
	// ran has the handlers that have been called. A forked child does not inherit those.
	ran map[*Registration]bool
	// inherited is the number of handlers that the parent's memory holds.
	inherited int
	groups    map[groupKey]*Group
	live      *liveProcess
}

// Name returns the name under which the program was run, which for a symbolic link is not that of its file.
func (p *Process) Name() string { return cmp.Or(p.invoked, p.FileName()) }

// FileName returns the base name of the program's file.
func (p *Process) FileName() string {
	switch {
	case p.Path != "":
		return path.Base(p.Path)
	case len(p.Command) > 0 && p.Command[0] != "":
		return path.Base(p.Command[0])
	}
	return "process"
}

// Main returns the main thread.
func (p *Process) Main() *Thread { return p.Threads[0] }

// ThreadAt returns the latest thread that had an id by a time, dead or alive, or nil.
func (p *Process) ThreadAt(tid int, at time.Duration) *Thread {
	for _, t := range slices.Backward(p.Threads) {
		if t.TID == tid && t.Start <= at {
			return t
		}
	}
	return nil
}

// Module returns the life of a mapping in this process, or nil.
func (p *Process) Module(m *trace.Module) *Module {
	for _, own := range slices.Backward(p.Modules) {
		if own.Module == m {
			return own
		}
	}
	return nil
}

// Pending returns the exit handlers that never ran, in order of registration.
func (p *Process) Pending() []*Registration {
	return slices.DeleteFunc(slices.Clone(p.Handlers), func(r *Registration) bool { return p.ran[r] })
}

// Final returns the last capture, or nil.
func (p *Process) Final() *Capture {
	if len(p.Captures) == 0 {
		return nil
	}
	return p.Captures[len(p.Captures)-1]
}

// Module is the life of a mapping in one process.
type Module struct {
	*trace.Module
	Loaded Act
	// Dlcloses are the calls that named this module.
	Dlcloses []*Dlclose
	// Unloaded is nil for a module that stayed mapped.
	Unloaded *Unload
}

// Unload is an unmapping, which took place between Since and Time.
type Unload struct {
	Act
	Since time.Duration
	// Dlclose is the call that caused it, which may have named another module, or nil.
	Dlclose *Dlclose
}

// Dlclose is a call to dlclose.
type Dlclose struct {
	Act
	End      time.Duration
	Finished bool
	// Module is nil for an unknown handle.
	Module *Module
	// Unloaded are the modules that the call unmapped.
	Unloaded []*Module
}

// Key is the life of a pthread key.
type Key struct {
	Index      int
	Holder     trace.Pointer
	Destructor *trace.Location
	Created    Act
	Recovered  bool
	// Deleted is nil for a live key. Value is the deleting thread's value.
	Deleted *Act
	Value   uint64
	// Calls counts the calls of its destructor in this process.
	Calls int
}

// Registration is a thread_local destructor or an exit handler. A forked child shares its parent's.
type Registration struct {
	Act
	Kind      trace.DestructorKind
	Recovered bool
	Function  *trace.Location
	Object    trace.Pointer
	Owner     *trace.Module
}

// Exit is a call to exit.
type Exit struct {
	Act
	Status int
}

// Failure is a creation that failed. Function is the start routine or the key's destructor.
type Failure struct {
	Act
	Errno    int
	Function *trace.Location
}

// Throw is an exception or a panic.
type Throw struct {
	Act
	Type string
}

// Capture is a look at every thread of a process.
type Capture struct {
	*trace.Capture
	// Thread exited or took the signal. It is nil for any other reason.
	Thread  *Thread
	Threads []*ThreadCapture

	byThread map[*Thread]*ThreadCapture
}

// Of returns a thread's part of the capture, or nil.
func (c *Capture) Of(t *Thread) *ThreadCapture {
	if c == nil {
		return nil
	}
	return c.byThread[t]
}

// ThreadCapture is one thread in a [Capture]. Its Act gives the thread, its stack and its running destructor.
type ThreadCapture struct {
	Act
	Phase Phase
	State trace.State
	Wait  trace.Wait
	// Interrupted is the index of the outermost frame that a signal handler interrupted, or 0.
	Interrupted int
	// Owner is the thread that Wait.Owner names. It may have ended, or be one of [Process.Lost].
	Owner *Thread
}

// Object is the life of a runtime's Env, session or pool.
type Object struct {
	Runtime, Type string
	Module        *trace.Module
	ID            uint64
	// Number counts from 1 among the objects of one runtime and type in the process.
	Number int
	Owner  *Object
	// End is that of the process, unless Destroyed.
	Start, End time.Duration
	Destroyed  bool
	// Creations is empty for an object that was only seen released. Releases includes any that came after End.
	Creations, Releases []Use
	Threads             []*Thread
}

// Use is a call to a runtime's API. A creation began at Since and ended at Time.
type Use struct {
	Act
	API   string
	Since time.Duration
}

// Began returns the act at the start of the call, which is the time that is shown for it.
func (u Use) Began() Act {
	act := u.Act
	act.Time = u.Since
	return act
}
