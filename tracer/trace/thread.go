package trace

import "time"

// ThreadCreate starts the thread Child. Its own TID is the creator's, or 0 when Recovered.
type ThreadCreate struct {
	At
	Child int
	// Handle is the pthread_t. It is 0 for a thread made without libc.
	Handle uint64
	// Routine is the start routine. Body is the user's function, where Routine is a
	// runtime's trampoline, as with std::thread, and the function could be told.
	Routine, Body *Location
	Detached      bool
	Stack         *Stack
	// Recovered marks a thread that was already there when ortrace joined.
	Recovered bool
}

// ThreadCreateFailed is a pthread_create that returned an error.
type ThreadCreateFailed struct {
	At
	Routine *Location
	Errno   int
	Stack   *Stack
}

// ThreadName names a thread. Until then it has its creator's name.
type ThreadName struct {
	At
	Name string
}

// ThreadQuit is a call to pthread_exit.
type ThreadQuit struct {
	At
	Stack *Stack
}

// ThreadExit ends a thread.
type ThreadExit struct {
	At
	// Killed reports that the thread did not finish, but ended with its process.
	Killed bool
}

// Join is a call to pthread_join, which waits until Target has exited.
type Join struct {
	At
	// Target is a thread id, or 0 if Handle is that of no known thread.
	Target int
	Handle uint64
	// Timed marks the variants that can give up.
	Timed bool
	Stack *Stack
}

// Detach is a call to pthread_detach.
type Detach struct {
	At
	Target int
}

// Cancel is a call to pthread_cancel.
type Cancel struct {
	At
	Target int
	Stack  *Stack
}

// State is what the scheduler is doing with a thread.
type State uint8

// The states. Stopped covers job control and the time that ortrace holds a thread.
const (
	OnCPU State = iota
	Runnable
	Blocked
	Stopped
)

// StateChange puts a thread in a state until its next change. A thread starts
// Runnable, and the main thread of a new process too.
type StateChange struct {
	At
	State State
	// Futex is the word that a Blocked thread waits on, where known.
	Futex Pointer
}

// StateTotals stands for many short spans. It covers the thread's time from
// Since until Time, which the four totals add up to, and leaves it in State.
type StateTotals struct {
	At
	Since                             time.Duration
	OnCPU, Runnable, Blocked, Stopped time.Duration
	State                             State
}
