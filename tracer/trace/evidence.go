package trace

// The events in this file are read from the program's code and memory, so that
// a trace can be diagnosed without either. [Use], [Holder], [KeyValue], [Binding],
// [Imbalance], [Poll], [Release], [Dangling], [Stale], [Result] and [Cleanup] belong to their thread in the latest
// [Capture] of its process.

// Route is how a frame is known to use data. A lower value is a closer link.
type Route uint8

// The routes.
const (
	// RouteOperand is data from which the faulting operand came, or the arguments
	// of the call in progress, or the condition that led to either.
	RouteOperand Route = iota
	// RouteHeld is an address that the frame keeps in a register or a local variable.
	RouteHeld
	// RouteCode is data that the function refers to on its way to where it is.
	RouteCode
	// RouteCallee is data that a function which it has called refers to.
	RouteCallee
)

// Use says that a frame of a captured thread refers to data.
type Use struct {
	At
	// Frame is an index into the Locations of the thread's stack.
	Frame int
	Data  Pointer
	Route Route
	// Floor is, for data on the heap, where a block that lies before it ends. It is 0 if none is known.
	Floor uint64
}

// Access is a set of things that code does with data.
type Access uint16

// The kinds of access.
const (
	AccessRead Access = 1 << iota
	AccessWrite
	// AccessClear is a write of zero.
	AccessClear
	// AccessFree frees, closes or destroys the data, or what it points to.
	AccessFree
	// AccessTest compares the data with a constant.
	AccessTest
	// AccessGetKey and AccessSetKey pass the data as the key to pthread_getspecific and pthread_setspecific.
	AccessGetKey
	AccessSetKey
)

// Effect says what a destructor's code does, with the functions that it calls.
// It lists only the data that bears on a diagnosis. One function may have several.
type Effect struct {
	At
	Function *Location
	Touches  []Touch
	// Argument is what the code does with its argument and what that leads to. It is 0 if the argument is ignored.
	Argument Access
	// Reach is how many bytes of its object the code is seen to use: a lower bound on the object's size.
	Reach uint64
	// Follows reports that the code itself uses its argument, and does not merely pass it on to code that was not read.
	Follows bool
}

// Touch is an access to one piece of data.
type Touch struct {
	Data   Pointer
	Access Access
	// Value is the word at Data when the process was captured, for data that is freed.
	Value uint64
	// Part reports that what is freed is not the block that the data points to, but one which that block leads to.
	Part bool
}

// Holder says that the pthread_t of the thread Target is in an object which this
// thread is destroying, or in its hands.
type Holder struct {
	At
	Target int
	// Data is where the pthread_t is, or the variable that leads there.
	Data  Pointer
	Route Route
}

// KeyValue says that a captured thread has a value for a key whose destructor has been unloaded.
type KeyValue struct {
	At
	Key int
}

// Binding says that a function on the thread's failing path is another module's
// definition of a symbol, although the module that asked for it has a different one.
type Binding struct {
	At
	Symbol string
	// Own is the definition in the module that made the call or the registration, and Bound is the one that ran.
	Own, Bound *Location
	// Frame is the index of the calling frame, or -1 if Bound was registered as a destructor.
	Frame int
}

// Imbalance says that the thread has called a function which pops its own arguments from code that pops them too.
type Imbalance struct {
	At
	Function *Location
	// Caller is the return address of the call, or nil if it is no longer on the stack.
	Caller *Location
	// Popped is the N of the function's ret N.
	Popped int
}

// TailCall names a function that a stack lacks, because it was left by a jump.
// It concerns the event of the same thread and time.
type TailCall struct {
	At
	// Frame is the index of the frame that called it.
	Frame int
	// Function is the jump, or nil if the frame called through a pointer that is no longer known.
	Function *Location
}

// Poll says that a captured thread is in a loop which it cannot end by itself.
// There is one for each word whose change would end the loop, or one with no Data if none would.
type Poll struct {
	At
	// Frame is the index of the frame that loops.
	Frame int
	Data  Pointer
}

// Release says that a function, which is not known to have run, frees the variable that a crashed thread failed on.
type Release struct {
	At
	Data     Pointer
	Function *Location
	// Access is all that the function does with the variable, and Null reports that the variable was 0 at the crash.
	Access Access
	Null   bool
	// Handler is set for a function that runs by way of a pointer. It is the destructor likeliest to have called it.
	Handler *Location
	// Calls reports that the function calls the thread's running destructor itself. Data is then that
	// one's object, if it has any.
	Calls bool
}

// Dangling says that the operand which a crashed thread failed on came from a block of the heap that is free.
type Dangling struct {
	At
	Frame int
	// Function and Object identify the destructor that freed the block. Function is nil if that is unknown.
	Function *Location
	Object   uint64
	// Traced reports that the object still leads to the block. Otherwise no other destructor could have freed it.
	Traced bool
}

// Tie is how a crashed thread is connected with a handle. A lower value is a closer tie.
type Tie uint8

// The ties.
const (
	// TieOperand is a failing operand that was read through the handle.
	TieOperand Tie = iota
	// TieHeld is the handle in the hands of its own library, or among the arguments of the call into that.
	TieHeld
	// TieReferrer is an object that the thread works on, and that leads to the handle.
	TieReferrer
	// TieOwned is a free block or a mapping that the thread used, and that the remains of the handle lead to.
	TieOwned
)

// Stale says that a crashed thread is tied to the handle of a [Shutdown].
type Stale struct {
	At
	Handle uint64
	Tie    Tie
	// Freed reports that the allocator has the handle's memory back.
	Freed bool
}

// DeathTest says that a test framework forked the crashed process to run code that is meant to die.
type DeathTest struct {
	At
}

// Result says that a crashed thread failed on a null pointer, or gave up on a value, which seems to be the result
// of a call to another module.
type Result struct {
	At
	Function *Location
}

// Cleanup says that a captured thread has most likely run a function of the program's own which is named as a
// cleanup is, and frees memory.
type Cleanup struct {
	At
	// Caller is the call of Function or, if the thread is still in Function, the call in it that frees.
	Function, Caller *Location
}
