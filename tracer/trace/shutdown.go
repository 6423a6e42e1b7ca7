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
	// Sender is the process that sent the signal. It is 0 for the kernel, as with a terminal's Ctrl-C, and where it is unknown.
	Sender     int
	SenderName string
	// Handler is set for [SignalHandled], where it is known.
	Handler *Location
}
