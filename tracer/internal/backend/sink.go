package backend

import (
	"io"
	"time"

	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Sink receives what a back end sees. Calls never overlap. Each thread's events
// come in time order, scheduler states included, and after the events of other
// threads that caused them. Arguments are valid only during the call.
type Sink interface {
	// Exec reports a process that is held just after execve, the launched command included.
	// Caller is the id that the calling thread had. The Sink places the first probes.
	Exec(at At, caller int)
	// Fork reports that the thread at made a process, which inherits its probes.
	Fork(at At, child int)
	// Join reports a process that was running before it could be followed: the target
	// of an attach, with a parent of 0, or a child or a new program that was met late.
	// The Sink reads its threads and state from /proc and places probes. The back
	// end already follows its threads, and may report again ones that the Sink finds there.
	Join(at At, parent At)
	// ProcessExit reports the end of a process, after that of its threads.
	ProcessExit(at At, status unix.WaitStatus)

	// ThreadStart reports that the thread at made another, whose thread pointer is tp.
	ThreadStart(at At, child int, tp uint64)
	// ThreadName reports a thread's name. Repeats are harmless.
	ThreadName(at At, name string)
	// ThreadExit reports the end of a thread. Killed means that it ended with its process.
	ThreadExit(at At, killed bool)

	// State reports a change of scheduler state, and the futex waited on where that is known.
	State(at At, state trace.State, futex uint64)
	// Totals stands for the state changes of a thread since its last State or Totals,
	// as the time spent in each trace.State, and leaves it in the state now.
	Totals(at At, spent [4]time.Duration, now trace.State)

	// Signal reports SIGTERM, SIGINT or SIGQUIT on its way to a process that neither ignores it nor dies of it.
	Signal(signal *Signal)

	// Hit reports a probe that fired. It returns how long to hold the thread
	// while the others run, which only ptrace can do.
	Hit(hit *Hit) (hold time.Duration)
	// Capture reports every thread of a process at its exit, at its death, or on request.
	// It comes before the ThreadExit of the threads in it.
	Capture(capture *Capture)

	// Gap reports what was not seen since the time given, with the number of lost events if known.
	Gap(at At, kind trace.GapKind, since int64, lost int, text string)
	// Note reports how the trace is made, such as where thread states come from.
	// A routine note is true of most traces, and left out of short reports.
	Note(text string, routine bool)
}

// At is a moment in a thread.
type At struct {
	Time     int64
	PID, TID int
}

// Signal is one step of a signal. The TID of At is the thread that takes it, or 0 for trace.SignalSent.
type Signal struct {
	At
	Number int
	// Step is trace.SignalSent or trace.SignalHandled. Under ptrace the first comes only from Backend.Pass.
	Step trace.SignalStep
	// Sender is the process that sent it: 0 for the kernel, as with a terminal's Ctrl-C, or one outside the pid namespace.
	Sender int
	// SenderName is the sender's name in /proc, if the back end has it at hand.
	SenderName string
	// Handler is the function that is about to run, or 0 if it is not known.
	Handler uint64
}

// Hit is one firing of a probe.
type Hit struct {
	At
	Probe *probe.Probe
	// Bias is that of the mapping in which the probe was placed.
	Bias   uint64
	Values probe.Values
	Text   string
	// TP is the thread pointer.
	TP uint64
	// Regs and Stack are set for a probe that asks for the stack. The program counter is
	// the probe's address. Stack is read by address and may hold only the top, or nothing.
	Regs  arch.Regs
	Stack io.ReaderAt
	// Memory is the whole process, by address. It is nil unless the thread is held.
	Memory io.ReaderAt
	// Loader is set for probe.Loader when Memory is not.
	Loader *Loader
}

// Loader is the state of the loader's list.
type Loader struct {
	// State is r_state: 0 when consistent, 1 while adding and 2 while deleting.
	State int
	// Libraries is the whole list, of every namespace, when it is consistent.
	Libraries []Library
}

// Library is an entry of the loader's list.
type Library struct {
	LinkMap, Bias, Dynamic uint64
	// Path may be empty for an entry that was in the previous list.
	Path string
	// Head, if set, is the start of the mapped file, by which the Sink tells whether Path still names it.
	Head []byte
}

// Capture is a look at every thread of a process. The TID of At is the thread
// that exited or took the signal, or 0.
type Capture struct {
	At
	Reason trace.CaptureReason
	// Signal is the fatal signal. Code and Fault are si_code and si_addr of that thread's
	// latest fault, even if a handler caught it and raised the fatal signal itself.
	Signal, Code int
	Fault        uint64
	Threads      []Thread
	// Memory is the whole process, by address, or nil if it could not be held.
	Memory io.ReaderAt
}

// Thread is one thread in a Capture.
type Thread struct {
	TID  int
	TP   uint64
	Regs arch.Regs
	// Stack is read by address, and may hold only the top of the stack.
	Stack io.ReaderAt
	// Syscall is the number of the system call that the thread was in, or -1. Its arguments are in Regs.
	Syscall int
	// Suspended reports that job control had stopped the thread.
	Suspended bool
	// Waker is the traced thread that last woke this one, and Woken is when. Both are 0 where that is not known.
	Waker int
	Woken int64
}
