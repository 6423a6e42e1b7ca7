package trace

import "time"

// The events in this file tell who freed or overwrote the memory that a thread failed on.

// Rerun says that a command was run again with its memory observed. It concerns no process.
// The Outcome of the trace's [End] is that of the first run, whichever run the trace is of.
type Rerun struct {
	At
	// Run is the run that the trace is of, counted from 1, and Runs how many there were.
	Run, Runs int
	// First is how the first run ended. Failed reports that it ended badly, or that one of its processes crashed.
	First  Outcome
	Failed bool
	// Account says who freed or wrote the memory, and who used it, in a bug that has nothing to do with teardown.
	Account string
}

// OriginKind is what a cell had to do with a crash.
type OriginKind uint8

// The kinds of origin.
const (
	// OriginPointer held the address that faulted.
	OriginPointer OriginKind = iota
	// OriginNull is a null pointer that may be it. The code uses an index on the way, which is no longer known.
	OriginNull
	// OriginCheck is all that was tested by the check that failed.
	OriginCheck
	// OriginTested was tested on the way to the crash, among other things.
	OriginTested
)

// Origin is a cell that a crash came of. It is read from the program's code,
// and checked against the fault. It belongs to the crashed thread in the latest [Capture].
type Origin struct {
	At
	Kind OriginKind
	Cell Pointer
	Size int
	// Instead is set for a thread that used a null pointer where its code would otherwise have had this address.
	Instead uint64
}

// DeadLocal says that the crashed thread in the latest [Capture] was working with an address
// in a part of a thread's stack that no function of the program has any more.
type DeadLocal struct {
	At
	Addr uint64
	// Owner is the thread whose stack it is.
	Owner int
	// Holder is a variable that has the address. It may be zero.
	Holder Pointer
}

// HarmKind is what was done to memory.
type HarmKind uint8

// The kinds of harm.
const (
	// HarmFreed is the free of a block that the thread went on to use, or still waits on.
	HarmFreed HarmKind = iota
	// HarmFreedTwice is the first free of a block that the thread freed again.
	HarmFreedTwice
	// HarmCleared, HarmSet and HarmChanged are the last write that changed a cell: to zero, from zero, or otherwise.
	HarmCleared
	HarmSet
	HarmChanged
	// HarmNone says that a cell was watched from the start, and never was anything but zero.
	HarmNone
	// HarmUnmapped is the latest munmap of the range that the thread faulted in.
	HarmUnmapped
	// HarmNotAllocated says that the thread gave free a static, a local or a part of a block. Nothing came before that.
	HarmNotAllocated
)

// Harm is an earlier free or write that was seen as it happened. It belongs to
// the thread that failed on the memory, in the latest [Capture] of its process.
type Harm struct {
	At
	Kind HarmKind
	// Data is the block or the cell. Size is that of a block.
	Data Pointer
	Size uint64
	// Usable reports that what was written was a valid address at the time.
	Usable bool
	// Holder is a variable that points to the block. It may be zero.
	Holder Pointer
	// When the harm was done, by the thread whose pthread_t is Handle. Main reports that this is the main thread.
	When   time.Duration
	Handle uint64
	Main   bool
	// Stack is where it was done, and Use where the thread failed. Both include the functions that left by a tail call.
	Stack, Use *Stack
	// Made is the top of the stack that allocated the block at MadeWhen, or nil. Size is then also set for a cell,
	// and is that of the block around it. For a local, Made starts in the function that has it, and Size is 0.
	Made     *Stack
	MadeWhen time.Duration
	// Jumped is a function that seems to have been called through a pointer and to have ended in the free, or nil.
	Jumped *Location
	// Signature tells this free from most others in another run, if watching for it there would show more of Stack.
	Signature uint32
}

// SanitizerReport is an error that a sanitizer found on the event's thread.
type SanitizerReport struct {
	At
	// Tool is a name such as "AddressSanitizer", and Problem its words for the error, such as "heap-use-after-free".
	Tool, Problem string
	// Stack is where the thread was. Freed and Allocated are the sanitizer's own stacks of the block, or nil.
	Stack, Freed, Allocated *Stack
	// Block and Size are 0 where the report does not give them.
	Block, Size uint64
	// Freer is the sanitizer's number for the thread that freed the block. It counts from 0 for the main thread.
	Freer int
}
