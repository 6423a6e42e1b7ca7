// Package agent runs a trace in a process of its own, and is the client of that process.
//
// A ptracer that dies leaves its breakpoints behind, and the next thread to
// reach one dies too. So the process that people see, signal and kill does no
// tracing. It starts an agent, which sees the end of their socket however its
// client died, and then lets go of the target and finishes the trace.
package agent

import (
	"syscall"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/record"
	"github.com/ortrace/ortrace/tracer/trace"
)

// variable marks a process as an agent. It holds the descriptors of the socket and of the trace.
const variable = "ORTRACE_AGENT"

// The verbs.
const (
	Run      = "run"
	Attach   = "attach"
	Snapshot = "snapshot"
)

// Request is the client's first message.
type Request struct {
	Verb       string
	Backend    string
	Debuginfod []string
	WaitAll    bool
	MaxSize    int64
	// Target is for Attach and Snapshot, and the rest for Run.
	Target            Target
	Command           Command
	Timeout           time.Duration
	Shake, JobControl bool
	SampleRate        int
	ShutdownFuncs     []string
	Observation       *record.Observation
}

// Target is either some processes or a control group.
type Target struct {
	PIDs       []int
	Cgroup     string
	NoChildren bool
}

// Command is the part of a backend.Command that can be sent.
type Command struct {
	Path, Dir string
	Args, Env []string
	User      *syscall.Credential
	Signals   backend.Signals
	// Closed marks the standard streams that the command is not to have.
	Closed [3]bool
}

// order is a later message from the client: a signal for the command, a checkpoint, or else a request to end.
type order struct {
	Signal     syscall.Signal
	From       backend.Sender
	Checkpoint bool
}

// Update is a message from the agent. It reports progress unless another field is set.
type Update struct {
	Started int
	// Breakpoints, with Started, lists the processes whose probes would outlast the agent, as their descendants' would.
	Breakpoints  []int
	Checkpointed bool
	Done         *Done
	Progress     Progress
}

// Progress is the running totals.
type Progress struct {
	Processes, Threads, LiveThreads, Destructors, LostEvents int
	Activity                                                 string
	Finishing                                                bool
}

// Done is the agent's last message.
type Done struct {
	Outcome trace.Outcome
	Error   string
	// Interrupted reports that the agent got a SIGINT too.
	Interrupted bool
	// Exec is the error of an execve that failed.
	Exec syscall.Errno
	// Lingers reports that the agent has uprobes to remove before it exits.
	Lingers bool
}
