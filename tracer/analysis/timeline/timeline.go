// Package timeline folds a trace's events into processes, threads, phases, spans
// and objects. It is internal to ortrace.
//
// Ids are reused in a long trace, so the model links by pointer. Every slice is
// in order of time, and every interval includes its start and excludes its end.
// What is still open when the trace stops ends at [Timeline.End].
package timeline

import (
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Timeline is a whole trace.
type Timeline struct {
	Begin trace.Begin
	// End is the time of the latest event.
	End time.Duration
	// Outcome is that of the root command.
	Outcome trace.Outcome
	// CutShort reports that the file ends before the recording did. A gap says why.
	CutShort bool
	// Counts are exact, whatever was folded or dropped to save memory.
	Counts Counts
	Notes  []*trace.Note
	Gaps   []*trace.Gap
	// Processes has one entry for each program that a pid has run. A fork that
	// did nothing of note before its exec is not kept apart from the new program.
	Processes []*Process
	// Extras are the events of unknown kinds that concern no process.
	Extras []Extra
}

// Counts are a trace's totals. A process and its main thread count once, however
// many programs they run. Destructors and handlers count by calls.
type Counts struct {
	Processes, Threads                                           int
	KeyDestructors, TLSDestructors, ExitHandlers, ELFDestructors int
	LostEvents                                                   int
}

// Root returns the last program of the root command, or nil in a trace without processes.
func (tl *Timeline) Root() *Process {
	if len(tl.Processes) == 0 {
		return nil
	}
	p := tl.Processes[0]
	for p.Next != nil {
		p = p.Next
	}
	return p
}

// Act is something that a thread did.
type Act struct {
	Time time.Duration
	// Thread is nil for what happened before ortrace joined. In what a fork
	// inherited, it is a thread of an ancestor.
	Thread *Thread
	Stack  *trace.Stack
	// Call is the innermost destructor that the thread was running, if any.
	Call *Call
}

// Extra is an event that the fold has no use for itself, such as a rule's evidence.
type Extra struct {
	Event trace.Event
	// Thread is the event's thread and Call its innermost running destructor. Either may be nil.
	Thread *Thread
	Call   *Call
	// Capture is the latest capture of the process before the event, or nil.
	Capture *Capture
}
