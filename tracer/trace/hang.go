package trace

import "time"

// The events in this file say why a thread of the latest [Capture] of its process may be stuck.
// A capture at a crash or an exit has none of them.

// Wakeup is the last time that another thread of the process woke a captured thread.
type Wakeup struct {
	At
	Waker int
	Woken time.Duration
}

// Feeder is who can end a wait on a [Source].
type Feeder uint8

// The feeders.
const (
	// FedByPeer is another process or a timer, from which something may be due.
	FedByPeer Feeder = iota
	// FedByStranger is the outside world, which owes nothing: a new client, a key press, a signal.
	FedByStranger
	// FedBySelf is the process's own threads and signal handlers.
	FedBySelf
)

// Source is a kind of file, or shared memory, that a captured thread waits on. A thread in poll may have several.
type Source struct {
	At
	// Name is a noun, such as "eventfd" or "listening socket".
	Name   string
	Feeder Feeder
	// Descriptor is the first of this kind, or -1 for memory.
	Descriptor int
	// Peers are the processes that could end the wait, as far as they are known: the child that
	// is waited for, or those near relatives that have the other end of a pipe open.
	Peers []int
}

// CueKind is what a thread's code does with the data of a [Cue].
type CueKind uint8

// The kinds of cue.
const (
	// CueTested is a word that the loop around the thread's wait tests and does not change, such as a stop flag.
	CueTested CueKind = iota
	// CueWritten is another thread's tested word, which this thread's code writes on its way to its own wait.
	CueWritten
	// CueSignalled is a condition variable or semaphore that the thread's code signals on that way.
	CueSignalled
)

// Cue is data by which one thread tells another to go on or to stop.
type Cue struct {
	At
	Kind CueKind
	Data Pointer
	// Value is the first byte of a tested word at the capture.
	Value uint8
}

// Member names an address of a [Wait], a [Poll] or a [Cue] that is inside a struct.
type Member struct {
	At
	Addr uint64
	// Name is "cache.queue.ready" in a variable, and "Pool::ready" elsewhere. It is empty without debug information.
	Name string
}
