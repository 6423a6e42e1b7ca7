// Package backend is the contract between the two back ends and the recorder.
//
// Times are CLOCK_MONOTONIC in nanoseconds. Process and thread ids are those of
// ortrace's own pid namespace.
package backend

import (
	"os"
	"syscall"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Backend traces one command and its descendants, or running processes and their
// later descendants. Call Launch once or Attach for each process, then Detach, then Close.
// No method but those of Placer may be called from inside a call to the Sink.
type Backend interface {
	Placer
	// Launch starts a command and returns its pid once it has been executed. An
	// execve that fails is returned as a wrapped syscall.Errno.
	Launch(cmd *Command, sink Sink) (pid int, err error)
	// Attach joins a running process. The first is the root. After an error the process is as it was.
	Attach(pid int, sink Sink) error
	// Done is closed once the Sink has been told of the end of the root process.
	Done() <-chan struct{}
	// Roster lists the processes that are being followed.
	Roster() *Roster
	// Pass sends a traced process a signal in the name of whoever sent it to ortrace.
	Pass(pid int, signal unix.Signal, from Sender)
	// Sample serves the rounds of a sink until that has no more. It runs beside the other methods.
	Sample(sink SampleSink)
	// Capture hands every live process to Sink.Capture, and leaves them running.
	Capture(reason trace.CaptureReason)
	// Kill is a Capture after which no thread runs again: it ends every traced
	// process, and returns when the Sink has been told.
	Kill(reason trace.CaptureReason)
	// Detach lets go of every process that is left, unharmed, and delivers the
	// last events. The Sink is not called afterwards.
	Detach() error
	// Close frees the kernel's resources, which may be slow.
	Close() error
}

// Placer puts probes into a process.
type Placer interface {
	// Method is how the back end stops at a probe, which decides the probes that it is given.
	Method() probe.Method
	// Place adds probes to one mapping of a binary. It is called from inside a call to the
	// Sink, maybe several times for one mapping. A forked child inherits its parent's
	// probes and an exec drops them. It returns the probes that could not be placed.
	Place(pid int, binary *symbolize.Binary, bias uint64, probes []*probe.Probe) []Refusal
	// Remove takes probes out of a live mapping, from inside any call to the Sink, even their own Hit.
	// The Sink hears no more of them, and later children do not inherit them. Probes that may be
	// removed belong in a call to Place of their own, as eBPF has to place the others of that call anew.
	Remove(pid int, binary *symbolize.Binary, bias uint64, probes []*probe.Probe)
	// Forget drops the probes of a mapping that is already gone, without touching its addresses.
	Forget(pid int, binary *symbolize.Binary, bias uint64)
}

// Sender is the process that sent a signal. It is zero where that is not known.
type Sender struct {
	PID  int
	Name string
}

// AsksToStop reports whether a signal is one of those that Sink.Signal is told of.
func AsksToStop(signal unix.Signal) bool {
	return signal == unix.SIGTERM || signal == unix.SIGINT || signal == unix.SIGQUIT
}

// ForDebugger is the reason that both back ends give for letting go of a process that another is to trace.
const ForDebugger = "for a debugger, as a process can have only one"

// Refusal is a probe that could not be placed.
type Refusal struct {
	Probe *probe.Probe
	Err   error
}

// Command is a program to launch.
type Command struct {
	Path string
	Args []string
	Env  []string
	Dir  string
	// Stdin, Stdout and Stderr are closed if nil. Every other descriptor that ortrace inherited is inherited too.
	Stdin, Stdout, Stderr *os.File
	// User, if set, is who the command runs as.
	User *syscall.Credential
	// Signals is what the command starts with.
	Signals Signals
	// Stopped, if set, is told when job control stops the command and when it continues.
	Stopped func(stopped bool)
}

// Signals is the signal state that survives execve. Bit n-1 stands for signal n.
type Signals struct {
	Ignored, Blocked uint64
}

// Now returns the time on the clock that events use.
func Now() int64 { return originNanos + int64(time.Since(origin)) }

// Go reads the same clock without a system call, but does not show its value. The
// two are matched once, by the quickest of a few tries.
var origin, originNanos = func() (origin time.Time, nanos int64) {
	best := time.Hour
	for range 8 {
		var ts unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // This clock always exists.
		if took := time.Since(before); took < best {
			best, origin, nanos = took, before.Add(took/2), ts.Nano()
		}
	}
	return origin, nanos
}()
