package trace

import "time"

// Sample is the stack of one thread at one moment. It is a look from outside, and has no place in the order of that
// thread's own events, so its TID is 0.
type Sample struct {
	At
	Thread int
	Stack  *Stack
	// Wait is zero for a thread that was not asleep in a system call. It has no Owner.
	Wait Wait
	// Since is the start of the teardown for which the process was sampled, or 0 if all its life was.
	Since time.Duration
}

// AwaitsChild reports a wait for the end of a child process.
func (w Wait) AwaitsChild() bool {
	return w.Syscall == "wait4" || w.Syscall == "waitid" || w.Syscall == "waitpid"
}
