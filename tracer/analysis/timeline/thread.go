package timeline

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// Fate is how a thread ended.
type Fate uint8

// The fates.
const (
	// Alive is a thread that outlived the trace, or went on into another program.
	Alive Fate = iota
	// Finished is a thread that returned, called pthread_exit or was cancelled.
	Finished
	// Killed is a thread that ended with its process, or at another thread's exec.
	Killed
)

// Thread is one thread of one program.
type Thread struct {
	Process *Process
	// Number counts the threads of the process from 1, which is the main thread.
	Number, TID int
	// Name is the latest name. Named reports that it is the thread's own, and not inherited.
	Name  string
	Named bool
	Fate  Fate
	// Detached reports that the thread was created detached, or detached later.
	Detached, Recovered bool
	Handle              uint64
	Routine, Body       *trace.Location
	Created             Act
	Start, End          time.Duration

	// Joined is the latest join of this thread. Each of these four may be nil.
	Joined                      *Join
	DetachedBy, Cancelled, Quit *Act

	// Phases and States each cover Start to End without holes.
	Phases []PhaseSpan
	States []Span
	// Calls are in order of their start, so a call comes before those nested in it.
	Calls []*Call
	// Registrations are the thread's thread_local destructors, whether they ran or not.
	Registrations []*Registration
	// Joins are the joins that this thread made, without those of folded threads.
	Joins []*Join
	// Shutdowns are in order of their start, as Calls are.
	Shutdowns []*ShutdownCall
	// Samples are the looks at its stack.
	Samples []Sample
	// Object is the runtime object that owns the thread, or nil.
	Object      *Object
	Attachments []Attachment
	// Interpreted is set for a thread that was seen to run an interpreter's code.
	Interpreted *Interpreted

	// Group is set for a thread that was folded. It is then not in [Process.Threads],
	// and has no phases, states, calls, registrations, joins or creator.
	Group *Group

	// eventful marks a thread that a rule may want to see in full, and spared one that is kept for it.
	eventful, spared bool
	live             *liveThread
}

// IsMain reports whether t is the main thread.
func (t *Thread) IsMain() bool { return t.Number == 1 }

// Entry returns the user's function where it is known, or else the start routine. It may be nil.
func (t *Thread) Entry() *trace.Location {
	if t.Body != nil {
		return t.Body
	}
	return t.Routine
}

// AliveAt reports whether the thread existed at a time. One that did not finish
// still exists at its End, which is when a process is captured.
func (t *Thread) AliveAt(at time.Duration) bool {
	return t.Start <= at && (at < t.End || at == t.End && t.Fate != Finished)
}

// Unjoined reports a pthread that finished and was never joined or detached.
func (t *Thread) Unjoined() bool {
	return t.Fate == Finished && !t.IsMain() && t.Handle != 0 && !t.Detached && t.Joined == nil
}

// Pending returns the thread_local destructors that never ran, in order of registration.
func (t *Thread) Pending() []*Registration {
	// A thread that forks has seldom run any, and may have a long history of other calls.
	if t.live != nil && t.live.indexed == 0 {
		return slices.Clone(t.Registrations)
	}
	ran := make(map[*Registration]bool, len(t.Calls))
	for _, c := range t.Calls {
		ran[c.Registration] = true
	}
	return slices.DeleteFunc(slices.Clone(t.Registrations), func(r *Registration) bool { return ran[r] })
}

// Phase is the part of its life that a thread is in.
type Phase uint8

// The phases. Inside dlclose a thread is in InDlclose, whatever it calls. Otherwise the
// innermost destructor decides, and the time between two destructors belongs to the first. The rest of exit
// after the last is in ExitHandlers. Outside those, a thread is in Shutdown from its process's stop signal until
// exit is called, and during a shutdown call.
const (
	Running Phase = iota
	Shutdown
	InterpreterShutdown
	TLSDestructors
	KeyDestructors
	ExitHandlers
	ELFDestructors
	InDlclose
	Exited
)

func (p Phase) String() string {
	return [...]string{
		"running", "shutdown", "interpreter-shutdown",
		"tls-destructors", "key-destructors", "exit-handlers", "elf-destructors", "dlclose", "exited",
	}[p]
}

// Teardown reports whether a live thread in this phase is tearing something down.
func (p Phase) Teardown() bool { return p != Running && p != Exited }

// PhaseSpan is a stretch of one phase. The last of a thread may be empty.
type PhaseSpan struct {
	Start, End time.Duration
	Phase      Phase
}

// StateTimes is time spent, by [trace.State].
type StateTimes [4]time.Duration

// Add adds other to s.
func (s *StateTimes) Add(other StateTimes) {
	for state, d := range other {
		s[state] += d
	}
}

// Sum returns the time in all states.
func (s StateTimes) Sum() time.Duration { return s[0] + s[1] + s[2] + s[3] }

// Span is a stretch of one scheduler state, or of many short ones. The last of a thread may be empty.
type Span struct {
	Start, End time.Duration
	// Mixed is set for many short spans merged into one, and adds up to its length. State is then the commonest.
	Mixed *StateTimes
	// Join and Futex are what a blocked thread waited for, where known.
	Join  *Join
	Futex trace.Pointer
	State trace.State
}

// Times returns the time in each state within the part of the span from start to end.
// A mixed span is shared out evenly, so that its parts add up exactly in every state
// but for nanoseconds of rounding, and exactly in all states together.
func (s Span) Times(start, end time.Duration) StateTimes {
	var times StateTimes
	start, end = max(start, s.Start), min(end, s.End)
	switch {
	case start >= end:
	case s.Mixed == nil:
		times[s.State] = end - start
	default:
		times = scale(*s.Mixed, end-start)
	}
	return times
}

// scale returns times in the same proportions that add up to total.
func scale(times StateTimes, total time.Duration) StateTimes {
	var sum float64
	for _, d := range times {
		sum += float64(d)
	}
	if sum == 0 {
		return StateTimes{trace.Runnable: total}
	}
	most := commonest(times)
	var scaled StateTimes
	for state, d := range times {
		if trace.State(state) != most {
			scaled[state] = time.Duration(float64(d) * (float64(total) / sum))
		}
	}
	scaled[most] = total - scaled.Sum()
	return scaled
}

func commonest(times StateTimes) trace.State {
	return trace.State(slices.Index(times[:], slices.Max(times[:])))
}

// Call is one run of a destructor.
type Call struct {
	Thread *Thread
	// Parent is the call that this one is nested in, and Dlclose the innermost dlclose around it. Either may be nil.
	Parent  *Call
	Dlclose *Dlclose
	// End is that of the thread, unless Finished.
	Start, End time.Duration
	Function   *trace.Location
	Object     trace.Pointer
	Held       [2]uint64
	// Registration is set for a thread_local destructor or an exit handler whose registration was seen.
	Registration *Registration
	// Key is set for a key destructor whose key was seen. KeyIndex is -1 if unknown.
	Key             *Key
	KeyIndex, Round int
	// Left is the value that a key destructor left behind in the last round.
	Left     uint64
	Depth    int32
	Kind     trace.DestructorKind
	Finished bool
}

// Join is a call to pthread_join. It ends when its target does, or when its thread is seen to go on.
type Join struct {
	Act
	End time.Duration
	// Target is nil for a handle of no known thread. It may be one of [Process.Lost].
	Target          *Thread
	Handle          uint64
	Timed, Finished bool
}

// Attachment is the time in which a runtime knew a thread.
type Attachment struct {
	Runtime    string
	Start, End time.Duration
	Detached   bool
}

// Moment is what a thread was doing at one time.
type Moment struct {
	// Phase is Exited for a thread that was not alive, and the rest is then zero.
	Phase Phase
	Span  Span
	// Call is the innermost running destructor, and Join the join under way. Either may be nil.
	Call *Call
	Join *Join
}

// At returns what the thread was doing at a time.
func (t *Thread) At(at time.Duration) Moment {
	if !t.AliveAt(at) || t.Group != nil {
		return Moment{Phase: Exited}
	}
	m := Moment{
		Phase: t.Phases[sort.Search(len(t.Phases), func(i int) bool { return t.Phases[i].Start > at })-1].Phase,
		Span:  t.States[sort.Search(len(t.States), func(i int) bool { return t.States[i].Start > at })-1],
	}
	if i := sort.Search(len(t.Calls), func(i int) bool { return t.Calls[i].Start > at }); i > 0 {
		for m.Call = t.Calls[i-1]; m.Call != nil && m.Call.Finished && m.Call.End <= at; {
			m.Call = m.Call.Parent
		}
	}
	if i := sort.Search(len(t.Joins), func(i int) bool { return t.Joins[i].Time > at }); i > 0 {
		if j := t.Joins[i-1]; at < j.End || !j.Finished {
			m.Join = j
		}
	}
	return m
}

// Times returns the time that the thread spent in each state from start to end.
func (t *Thread) Times(start, end time.Duration) StateTimes {
	var times StateTimes
	for _, s := range t.States[sort.Search(len(t.States), func(i int) bool { return t.States[i].End > start }):] {
		if s.Start >= end {
			break
		}
		times.Add(s.Times(start, end))
	}
	return times
}

// Piece is a stretch of a thread's life in which its phase, span and innermost call stay the same.
type Piece struct {
	Start, End time.Duration
	Phase      Phase
	Span       *Span
	Call       *Call
}

// Times returns the time in each state, which adds up to the length of the piece.
func (p Piece) Times() StateTimes { return p.Span.Times(p.Start, p.End) }

// Pieces cuts the thread's whole life wherever its phase, span or innermost call changes.
func (t *Thread) Pieces() iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		phases, states, calls := t.Phases, t.States, t.Calls
		var call *Call
		for now := t.Start; now < t.End && t.Group == nil; {
			for phases[0].End <= now {
				phases = phases[1:]
			}
			for states[0].End <= now {
				states = states[1:]
			}
			for len(calls) > 0 && calls[0].Start <= now {
				call, calls = calls[0], calls[1:]
			}
			for call != nil && call.End <= now {
				call = call.Parent
			}
			end := min(phases[0].End, states[0].End)
			if call != nil {
				end = min(end, call.End)
			}
			if len(calls) > 0 {
				end = min(end, calls[0].Start)
			}
			if !yield(Piece{now, end, phases[0].Phase, &states[0], call}) {
				return
			}
			now = end
		}
	}
}

// Group stands for finished threads that were folded to save memory. They share a creating stack and a routine.
type Group struct {
	// Name is that of the first thread, if it had one of its own.
	Name          string
	Stack         *trace.Stack
	Routine, Body *trace.Location
	// Count is the number of threads, of which Unjoined were never joined or detached.
	Count, Unjoined int
	// Start and End bound the threads' lives.
	Start, End time.Duration
	// Times is the time outside destructors, by phase. With that in Calls it adds up to the threads' lifetimes.
	Times [Exited]StateTimes
	Calls []*CallTotal

	// spared counts the eventful threads that were kept out of the group.
	spared int
	totals map[totalKey]*CallTotal
}

// Entry returns the user's function where it is known, or else the start routine. It may be nil.
func (g *Group) Entry() *trace.Location {
	if g.Body != nil {
		return g.Body
	}
	return g.Routine
}

// CallTotal sums up a group's calls of one destructor. Times leaves out nested calls.
type CallTotal struct {
	Kind     trace.DestructorKind
	Function *trace.Location
	Count    int
	Times    [Exited]StateTimes
}
