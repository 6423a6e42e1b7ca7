// Package evidence reads what the rules will need from binaries and from a
// dying process, since the rules themselves see only the trace.
package evidence

import (
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/inspect"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Scene is a captured process with its history. The names in its events are
// filled in later by another goroutine and must not be read: ask the binaries.
type Scene struct {
	At      trace.At
	Space   *addrspace.Space
	Capture *backend.Capture
	// Live is nil when the process's memory is gone.
	Live    *inspect.Process
	Threads []*Thread
	// Finished lists the exit handlers and ELF destructors that have returned, oldest first.
	Finished []*trace.Call
	// Registered lists the exit handlers, whether or not they have run, oldest first.
	Registered []*trace.Register
	// Shutdowns lists the latest shutdown calls, whether or not they have returned, oldest first.
	Shutdowns []*trace.Shutdown
	// Signalled reports that a stop signal has reached the process.
	Signalled bool
	// Keys holds the live pthread keys.
	Keys map[int]*trace.KeyCreate
	// Handles maps the pthread_t of every thread that has not been joined to its id.
	Handles map[uint64]int
	// OuterTID maps the thread ids that the process sees to those of the trace. It is nil where they are the same.
	OuterTID map[int]int
}

// Thread is one captured thread.
type Thread struct {
	*backend.Thread
	// Frames matches Event.Stack.Locations one for one.
	Frames []unwind.Frame
	// Event is written once Collect has returned, so Collect may add to it.
	Event *trace.ThreadCapture
	// Running lists the destructors that the thread is in, outermost first.
	Running []*trace.Call
	// Finished lists the key and thread_local destructors that it has run.
	Finished []*trace.Call
	// Throw is the last exception that it raised during teardown, or nil.
	Throw *trace.Throw
}
