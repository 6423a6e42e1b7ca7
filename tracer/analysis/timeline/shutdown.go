package timeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// A program begins to stop before it calls exit: at a signal, or in a library's shutdown call. Neither can be told
// for what it is at the time. A program may shrug off a signal, and a function that looked like a shutdown may
// prove to be called all day. So the fold only collects them, and lays their phases over the threads at the end.

// Signal is a stop signal that reached a process and did not kill it.
type Signal struct {
	Number int
	// Time is when it was sent or, if that was not seen, taken.
	Time time.Duration
	// Sender is 0 for the kernel, as with a terminal's Ctrl-C, and where it is unknown.
	Sender     int
	SenderName string
	// Thread took the signal at Taken, by the Step trace.SignalHandled, SignalAwaited or SignalRead.
	// It is nil, and Step is trace.SignalSent, if that was not seen.
	Thread *Thread
	Taken  time.Duration
	Step   trace.SignalStep
	// Handler, which may be nil, ran from Taken to End. End is Taken for a handler whose return was not seen.
	Handler *trace.Location
	End     time.Duration
}

// ShutdownCall is a call of a function that shuts down a library or one of its handles.
type ShutdownCall struct {
	// The Stack of Act starts in Function.
	Act
	// End is that of the thread, unless Finished.
	End      time.Duration
	Finished bool
	Kind     trace.ShutdownKind
	Function *trace.Location
	Handle   trace.Pointer
	// Parent is the shutdown call that this one is nested in, or nil.
	Parent *ShutdownCall
	// Frequent marks a function that proved to be no shutdown, by how often it was called.
	Frequent bool

	jumped bool
	// closed is the time of a [trace.InterpreterClose], or 0.
	closed time.Duration
}

// Teardown reports whether the call puts its thread in a phase of teardown.
func (c *ShutdownCall) Teardown() bool { return c.Kind.Teardown() && !c.Frequent }

// Startup is a call that starts a library or makes a handle. The Stack of Act has only the function and its caller.
type Startup struct {
	Act
	Function *trace.Location
	Argument uint64
	// Frequent marks no call, but the moment from which the function's calls were not recorded.
	Frequent bool
}

// ShutdownAt returns the innermost shutdown call that the thread was in at a time, or nil.
func (t *Thread) ShutdownAt(at time.Duration) *ShutdownCall {
	for _, c := range slices.Backward(t.Shutdowns) {
		if c.Time <= at && (at < c.End || !c.Finished) {
			return c
		}
	}
	return nil
}

// Stopper returns the thread that ends the process.
func (p *Process) Stopper() *Thread {
	if len(p.Exits) > 0 && p.Exits[0].Thread != nil {
		return p.Exits[0].Thread
	}
	if c := p.Final(); c != nil && c.Thread != nil {
		return c.Thread
	}
	return p.Main()
}

// Stint is a stretch of a process's stopping, and the thread that had to get through it.
type Stint struct {
	Window
	Thread *Thread
}

// Stints returns the time in which the process was stopping. That is from its stop signal or, with none, the time in
// its shutdown calls and from its call of exit, without any moment twice. The time for which ortrace held it at its
// end is left out. There are none for a process that did not end.
func (p *Process) Stints() []Stint {
	if p.Outcome.Kind == trace.OutcomeUnknown || p.Outcome.Kind == trace.OutcomeDetached {
		return nil
	}
	var all []Stint
	if p.Stop != nil {
		all = []Stint{{Window{p.Stop.Time, p.End}, p.Stopper()}}
	} else {
		for _, c := range p.Shutdowns {
			if c.Teardown() {
				all = append(all, Stint{Window{c.Time, c.End}, c.Thread})
			}
		}
		if len(p.Exits) > 0 {
			all = append(all, Stint{Window{p.Exits[0].Time, p.End}, p.Stopper()})
		}
	}
	slices.SortStableFunc(all, func(a, b Stint) int { return cmp.Compare(a.Start, b.Start) })
	var stints []Stint
	var counted time.Duration
	add := func(t *Thread, start, end time.Duration) {
		start = max(start, counted)
		if start < end {
			stints, counted = append(stints, Stint{Window{start, end}, t}), end
		}
	}
	for _, s := range all {
		if p.held != nil {
			add(s.Thread, s.Start, min(s.End, p.held.Start))
			s.Start = max(s.Start, p.held.End)
		}
		add(s.Thread, s.Start, s.End)
	}
	return stints
}

// Stopping returns how long the process took to stop: the length of its [Process.Stints].
func (p *Process) Stopping() time.Duration {
	var total time.Duration
	for _, s := range p.Stints() {
		total += s.End - s.Start
	}
	return total
}

// maxSignals bounds the signals that are kept for a process. The latest are kept.
const maxSignals = 1000

func (b *Builder) signal(p *Process, at trace.At, e *trace.Signal) {
	var latest *Signal
	for _, s := range p.Signals[max(0, len(p.Signals)-maxNesting):] {
		if s.Number == e.Number {
			latest = s
		}
	}
	if e.Step == trace.SignalReturned {
		if latest != nil && latest.Thread == p.running(at.TID) {
			latest.End = max(at.Time, latest.Taken)
		}
		return
	}
	s := latest
	if e.Step == trace.SignalSent || s == nil || s.Thread != nil {
		s = &Signal{Number: e.Number, Time: max(at.Time, p.Start)}
		p.Signals = append(p.Signals[max(0, len(p.Signals)-maxSignals):], s)
	}
	if s.Sender == 0 {
		s.Sender, s.SenderName = e.Sender, e.SenderName
	}
	if e.Step == trace.SignalSent {
		return
	}
	// A handler interrupts a join and does not end it, so this is no act.
	s.Thread = b.thread(p, at)
	if s.Thread != nil {
		s.Thread.eventful = true
	}
	s.Step, s.Handler = e.Step, e.Handler
	s.Taken = max(at.Time, s.Time)
	s.End = s.Taken
}

func (b *Builder) shutdown(p *Process, at trace.At, e *trace.Shutdown) {
	act := b.notable(p, at, e.Stack)
	t := act.Thread
	if t == nil {
		return
	}
	function := cmp.Or(e.Function, &trace.Location{}) // Only a damaged trace has none.
	c := &ShutdownCall{Act: act, End: act.Time, Kind: e.Kind, Function: function, Handle: e.Handle, Parent: t.live.shutdown}
	t.live.shutdown = c
	t.Shutdowns, p.Shutdowns = append(t.Shutdowns, c), append(p.Shutdowns, c)
}

func (t *Thread) leaveShutdown(at time.Duration, e *trace.ShutdownReturn) {
	c := t.live.shutdown
	if c == nil {
		return
	}
	// When a call was left by an exception is unknown, so it is given no time.
	if !e.Unseen {
		c.End = t.advance(at)
		t.endJoin(c.End)
	}
	c.Finished, c.jumped, t.live.shutdown = true, e.Jumped, c.Parent
}

// resumeShutdown takes back the end of a call that left its last work to another library, if a stack is still in that.
func (t *Thread) resumeShutdown(stack *trace.Stack) {
	if len(t.Shutdowns) == 0 || t.live == nil || stack == nil {
		return
	}
	c := t.Shutdowns[len(t.Shutdowns)-1]
	if !c.jumped || c.Stack == nil || len(c.Stack.Locations) < 2 || c.Call != t.live.call {
		return
	}
	callers, now := c.Stack.Locations[1:], stack.Locations
	sameAddress := func(a, b *trace.Location) bool { return a != nil && b != nil && a.Addr == b.Addr }
	if len(now) > len(callers) && slices.EqualFunc(now[len(now)-len(callers):], callers, sameAddress) {
		c.Finished, c.jumped, t.live.shutdown = false, false, c
	}
}

func (b *Builder) startup(p *Process, at trace.At, e *trace.Startup) {
	stack := &trace.Stack{Locations: []*trace.Location{e.Function, e.Caller}}
	p.Startups = append(p.Startups, &Startup{Act: b.act(p, at, stack), Function: e.Function, Argument: e.Argument})
}

func (p *Process) markFrequent(at time.Duration, e *trace.Frequent) {
	place := PlaceOf(e.Function)
	if e.Starts {
		p.Startups = append(p.Startups, &Startup{Act: Act{Time: at}, Function: e.Function, Frequent: true})
	}
	for _, c := range p.Shutdowns {
		c.Frequent = c.Frequent || PlaceOf(c.Function) == place
	}
}

// Linux's number for SIGTERM.
const sigTERM = 15

// stopSignal returns the signal that the process stopped for, or nil. SIGTERM means nothing else, so it counts from the
// first of several. SIGINT and SIGQUIT also cancel a query or ask for a dump. The last of those
// counts only if the process ended afterwards, and had not gone back to starting threads.
func (p *Process) stopSignal() *Signal {
	if i := slices.IndexFunc(p.Signals, func(s *Signal) bool { return s.Number == sigTERM }); i >= 0 {
		return p.Signals[i]
	}
	if len(p.Signals) == 0 || p.Outcome.Kind == trace.OutcomeUnknown || p.Outcome.Kind == trace.OutcomeDetached {
		return nil
	}
	last := p.Signals[len(p.Signals)-1]
	const settling = time.Second
	if p.Threads[len(p.Threads)-1].Start > last.Time+settling {
		return nil
	}
	return last
}

// layShutdown gives the threads of a process that has ended their phases of shutdown.
func (p *Process) layShutdown() {
	if len(p.Signals) == 0 && len(p.Shutdowns) == 0 {
		return
	}
	p.Stop = p.stopSignal()
	until := p.End + 1
	if len(p.Exits) > 0 {
		until = p.Exits[0].Time
	}
	for _, s := range p.Signals {
		s.extendHandler(p)
	}
	for _, t := range p.Threads {
		if p.Stop != nil {
			t.lay(PhaseSpan{p.Stop.Time, until, Shutdown})
		}
		for _, c := range t.Shutdowns {
			if c.Teardown() {
				t.lay(c.span())
			}
		}
	}
	for _, capture := range p.Captures {
		for _, c := range capture.Threads {
			if c.Phase == Running && c.Thread.AliveAt(c.Time) {
				c.Phase = c.Thread.At(c.Time).Phase
			}
		}
	}
}

// extendHandler gives the rest of the process's life to a handler that called exit.
func (s *Signal) extendHandler(p *Process) {
	if s.Handler == nil || s.End > s.Taken {
		return
	}
	inHandler := func(l *trace.Location) bool { return l != nil && l.Entry == s.Handler.Addr }
	for _, e := range p.Exits {
		if e.Thread == s.Thread && e.Time >= s.Taken && e.Stack != nil && slices.ContainsFunc(e.Stack.Locations, inHandler) {
			s.End = s.Thread.End
		}
	}
}

func (c *ShutdownCall) span() PhaseSpan {
	s := PhaseSpan{c.Time, c.End, Shutdown}
	if c.Kind == trace.ShutdownInterpreter {
		s.Phase = InterpreterShutdown
	}
	if !c.Finished {
		s.End++ // A thread that did not finish still exists at its End.
	}
	return s
}

// lay puts a phase over the time in which the thread was in none, or in one that comes before it.
// A destructor's phase therefore stays, whichever of the two is inside the other.
func (t *Thread) lay(over PhaseSpan) {
	if t.Group != nil || over.Start >= over.End || over.Start > t.End || over.End <= t.Start {
		return
	}
	laid := make([]PhaseSpan, 0, len(t.Phases)+2)
	add := func(s PhaseSpan) {
		if n := len(laid) - 1; n >= 0 && laid[n].Phase == s.Phase {
			laid[n].End = s.End
		} else {
			laid = append(laid, s)
		}
	}
	for i, s := range t.Phases {
		start, end := max(s.Start, over.Start), min(s.End, over.End)
		atLastMoment := i == len(t.Phases)-1 && over.End > s.End
		if s.Phase >= over.Phase || start > end || start == end && !atLastMoment {
			add(s)
			continue
		}
		if s.Start < start {
			add(PhaseSpan{s.Start, start, s.Phase})
		}
		add(PhaseSpan{start, end, over.Phase})
		if end < s.End {
			add(PhaseSpan{end, s.End, s.Phase})
		}
	}
	t.Phases = laid
}
