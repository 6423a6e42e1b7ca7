package trace

// SignalStep is a step on a signal's way into a process.
type SignalStep uint8

// The steps. A trace may hold any of them without the others.
const (
	// SignalSent is the sending. It belongs to no thread of the process.
	SignalSent SignalStep = iota
	// SignalHandled starts a handler on the event's thread.
	SignalHandled
	// SignalReturned ends that handler.
	SignalReturned
	// SignalAwaited is the signal's return from sigwait or one of its kin.
	SignalAwaited
	// SignalRead is the signal's return from a signalfd.
	SignalRead
)

// Signal is a step of a signal that asks a process to stop: SIGTERM, SIGINT or SIGQUIT.
type Signal struct {
	At
	Number int
	Step   SignalStep
	// Sender is the process that sent the signal. It is 0 for the kernel, as with a terminal's Ctrl-C,
	// and where it is unknown.
	Sender     int
	SenderName string
	// Handler is set for [SignalHandled], where it is known.
	Handler *Location
}

// ShutdownKind is what the name of a shutdown call promises.
type ShutdownKind uint8

// The kinds of shutdown call.
const (
	// ShutdownClose ends a library or a handle, as close, destroy, cleanup and terminate do.
	ShutdownClose ShutdownKind = iota
	// ShutdownStop ends a library, or stops what a handle does and may leave the handle alive.
	ShutdownStop
	// ShutdownInterpreter finalises the Python interpreter.
	ShutdownInterpreter
	// ShutdownFree frees a handle. Programs do that all the time, so it is not by itself teardown.
	ShutdownFree
	// ShutdownRelease gives up a handle that others may keep alive. It is not by itself teardown either.
	ShutdownRelease
)

// Teardown reports whether a call of this kind is a phase of teardown.
func (k ShutdownKind) Teardown() bool { return k < ShutdownFree }

// Shutdown is a call of a function that shuts down a library or one of its handles.
type Shutdown struct {
	At
	Kind     ShutdownKind
	Function *Location
	// Handle is the first argument, if that looks like an address. A function that takes none may leave any address here.
	Handle Pointer
	// Stack starts in Function.
	Stack *Stack
}

// ShutdownReturn ends the thread's innermost [Shutdown].
type ShutdownReturn struct {
	At
	// Jumped reports that the function ended by a jump to another library, which may have work left.
	Jumped bool
	// Unseen reports that the call ended at some earlier time, as by an exception.
	Unseen bool
}

// Startup is a call of a function that starts a library or makes a handle, in a library that has shutdown calls.
type Startup struct {
	At
	Function, Caller *Location
	// Argument is the first one, if that looks like an address.
	Argument uint64
}

// Frequent says that Function was called too often to be a shutdown or a start. Its later calls are not recorded.
type Frequent struct {
	At
	Function *Location
	// Starts reports that its calls were recorded as a [Startup].
	Starts bool
}
