package backend

import "time"

// SampleSink decides when stacks are sampled. It reads a sleeping thread from /proc by itself, which disturbs
// nothing. Only a back end can get the registers of one that runs.
type SampleSink interface {
	// Await returns when a round is due, or with false when the trace is over. It alone is not a call to the Sink,
	// and may overlap those.
	Await() bool
	// Round samples the threads that are due and asleep, and returns those that are due and running.
	// More reports that another round will follow.
	Round() (running []Running, more bool)
	// Sample takes the stack of a running thread. Held reports that the thread is stopped, and Stack all the memory.
	Sample(time int64, pid int, thread *Thread, held bool)
	// Unsampled reports why a running thread has no sample.
	Unsampled(at At, cause error)
}

// Running is a thread whose stack is wanted now, and again after Period.
type Running struct {
	PID, TID int
	Period   time.Duration
}
