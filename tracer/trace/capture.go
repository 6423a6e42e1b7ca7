package trace

// CaptureReason is why ortrace looked at every thread of a process.
type CaptureReason uint8

// The reasons.
const (
	// CaptureExit is the end of a normal exit, after the exit handlers.
	CaptureExit CaptureReason = iota
	// CaptureSignal is a fatal signal.
	CaptureSignal
	// CaptureTimeout is the time-out of a run.
	CaptureTimeout
	// CaptureInterrupt is a signal to ortrace itself, as when a CI job is cancelled.
	CaptureInterrupt
	// CaptureRequest is a snapshot, or the end of an attach.
	CaptureRequest
)

// Capture is a look at a whole process. A [ThreadCapture] for each thread
// follows. Its TID is the thread that exited or took the signal, or else 0.
type Capture struct {
	At
	Reason CaptureReason
	Signal int
	// Code is the signal's si_code: positive when the processor or the kernel raised it.
	Code int
	// Fault is the address whose use raised the signal.
	Fault Pointer
	// Message is the text of a failed assertion or of libc's own abort.
	Message string
	// LastWords is, where there is no Message, the fatal error that the thread was reporting when it ended the
	// process. It is found in the memory of the reporting functions, and was not seen being printed.
	LastWords string
}

// ThreadCapture is one thread in the latest [Capture] of its process.
type ThreadCapture struct {
	At
	Stack *Stack
	// Wait is zero for a thread that was not in a system call.
	Wait Wait
	// Interrupted is the index of the frame that faulted, if the process is ending in a handler of that
	// fault. It is otherwise 0.
	Interrupted int
	// Suspended reports that job control had stopped the thread, as SIGSTOP and SIGTTIN do.
	Suspended bool
}

// WaitKind is what a thread waits in.
type WaitKind uint8

// The kinds of wait.
const (
	WaitNone WaitKind = iota
	WaitJoin
	WaitMutex
	WaitLoaderLock
	WaitRWLock
	WaitCondition
	WaitSemaphore
	WaitBarrier
	// WaitOnce is pthread_once, or the guard of a function-local static.
	WaitOnce
	// WaitFutex is any other futex.
	WaitFutex
	WaitSleep
	// WaitSyscall is any other system call.
	WaitSyscall
	// WaitInterpreterLock is the wait for Python's GIL.
	WaitInterpreterLock
)

// Wait is what a thread waits for.
type Wait struct {
	Kind WaitKind
	// Syscall is the name of the system call.
	Syscall string
	// On is the lock, condition variable or futex.
	On Pointer
	// Owner is the thread being joined or holding the lock, or 0. It may be dead, or lost in a fork.
	Owner int
	// Timed reports that the wait ends by itself.
	Timed bool
}
