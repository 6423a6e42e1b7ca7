// Package trace is the vocabulary of ortrace, and its file format.
//
// A trace is a sequence of events. Each thread's events are in time order, and
// an event comes after the events of other threads that caused it.
package trace

import "time"

// Event is one of the pointer types in this package that embed [At]. Later
// releases add more, so a type switch needs to ignore those it does not know.
type Event interface {
	// Where returns the event's time, process and thread.
	Where() At
	event()
}

// At places an event. Ids are those of ortrace's own pid namespace, and are 0
// in events about the whole trace.
type At struct {
	// Time counts from the start of the trace.
	Time     time.Duration
	PID, TID int
}

// Where returns a itself.
func (a At) Where() At { return a }

func (At) event() {}

// Begin is the first event of a trace.
type Begin struct {
	At
	// Version is the release of ortrace that recorded.
	Version string
	// Verb is "run", "attach" or "snapshot".
	Verb string
	// Backend is "ebpf" or "ptrace", and Reason says why it was chosen unless it was asked for.
	Backend, Reason string
	Command         []string
	Dir             string
	Kernel          string
	// UnixNano is the wall-clock time at which Time is 0.
	UnixNano int64
	// Host is the name of the machine, or of the container that ortrace ran in.
	Host string
}

// End is the last event of a finished trace.
type End struct {
	At
	// Outcome is that of the root command.
	Outcome Outcome
}

// OutcomeKind is the way in which a process, or the tracing of it, ended.
type OutcomeKind uint8

// The kinds of outcome.
const (
	OutcomeUnknown OutcomeKind = iota
	OutcomeExit
	OutcomeSignal
	OutcomeTimeout
	OutcomeDetached
)

// Outcome is how a process ended. Code is set for an exit, and Signal, a Linux
// signal number, for a death by signal.
type Outcome struct {
	Kind   OutcomeKind
	Code   int
	Signal int
}

// Note says how the trace was made, where that matters to a reader but hides nothing.
type Note struct {
	At
	Text string
	// Routine marks what is true of most recordings, which a brief report leaves out.
	Routine bool
}

// GapKind says which events a [Gap] may hide.
type GapKind uint8

// The kinds of gap.
const (
	// GapLost is a loss of events of any kind.
	GapLost GapKind = iota
	// GapLate is the life of a process before ortrace joined it.
	GapLate
	// GapProbe is a libc probe that could not be placed. It lasts until the process ends or execs.
	GapProbe
	// GapLibrary is the time from the load of Module until its probes were in place.
	GapLibrary
	// GapDetail is missing stacks, names or final state. No event is missing.
	GapDetail
	// GapStates is missing scheduler states.
	GapStates
	// GapMemory is frees or writes that an observing run could not see. No other event is missing.
	GapMemory
	// GapDropped is what a size limit has cost: threads, processes, keys and modules that were over, each as a whole.
	GapDropped
)

// Gap is something that ortrace did not see, from Since until Time. With a PID
// of 0 it concerns every process.
type Gap struct {
	At
	Kind  GapKind
	Since time.Duration
	Text  string
	// Lost is the number of events lost, where that is known.
	Lost   int
	Module *Module
	// Blind marks a GapProbe that has kept the probes out of the command itself. Such a trace can pass no gate.
	Blind bool
	// Dropped is set for a GapDropped.
	Dropped Tally
}

// Tally counts what a trace no longer holds.
type Tally struct {
	// Threads includes the main thread of each process. Failed are the processes that crashed or were killed.
	Threads, Processes, Failed int
	// Calls is by [DestructorKind].
	Calls [4]int
}
