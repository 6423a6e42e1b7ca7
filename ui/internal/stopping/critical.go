package stopping

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Threads stop side by side, so their times do not add up to that of the process. The thread that ends the process
// has to wait for whatever matters. The critical path therefore follows that thread, and wherever it waits for
// another thread or for a child, goes over to that one for as long as the wait lasts.

// Slow is the time from which a stop is worth explaining.
const Slow = 10 * time.Millisecond

const (
	// Only for a wait this long is it worked out who ended it, and only until maxGuesses threads have been considered.
	longWait   = time.Millisecond
	maxGuesses = 1 << 21
	// A thread that was woken runs within wakeDelay. Where the wake-up itself is recorded, that is off by wakeError.
	wakeDelay, wakeError = 20 * time.Millisecond, 100 * time.Microsecond
	maxWaits             = 16
)

// Step is a stretch on the critical path.
type Step struct {
	Stretch
	// Awaited is the thread that this one waits for, or nil. Inferred reports that only their timing says so.
	Awaited  *timeline.Thread
	Inferred bool
	// Steps are what Awaited did meanwhile. They cover the whole step, unless there are none.
	Steps []Step
	// Kernel marks the time after the thread has gone, in which the kernel takes the process apart.
	Kernel bool
}

// Leaves returns the steps that wait for no others.
func Leaves(steps []Step) iter.Seq[Step] {
	return func(yield func(Step) bool) {
		for _, s := range steps {
			if len(s.Steps) == 0 && !yield(s) {
				return
			}
			for inner := range Leaves(s.Steps) {
				if !yield(inner) {
					return
				}
			}
		}
	}
}

// Own returns what a thread did in a stretch of time, without following it into its waits.
func Own(t *timeline.Thread, start, end time.Duration) []Step {
	var steps []Step
	for s := range Stretches(t) {
		s.Start, s.End = max(s.Start, start), min(s.End, end)
		if s.Start >= s.End {
			continue
		}
		steps = append(steps, Step{Stretch: s})
		if s.Span.Join != nil {
			steps[len(steps)-1].Awaited = s.Span.Join.Target
		}
	}
	return steps
}

// Paths finds the critical paths of a timeline.
type Paths struct {
	tl        *timeline.Timeline
	children  map[*timeline.Process][]*timeline.Process
	stretches map[*timeline.Thread][]Stretch
	// waiting is the chain of threads that led here, and since the start of the path.
	waiting []*timeline.Thread
	since   time.Duration
	guesses int
}

// NewPaths prepares for the paths of a timeline.
func NewPaths(tl *timeline.Timeline) *Paths {
	w := &Paths{tl: tl, children: map[*timeline.Process][]*timeline.Process{}}
	for _, p := range tl.Processes {
		if p.Parent != nil && p.Next == nil {
			w.children[p.Parent] = append(w.children[p.Parent], p)
		}
	}
	return w
}

// Of returns the critical path of a process, whose steps add up to the time that it took to stop.
func (w *Paths) Of(p *timeline.Process) []Step {
	var steps []Step
	for i, stint := range p.Stints() {
		if i == 0 {
			w.since, w.stretches = stint.Start, map[*timeline.Thread][]Stretch{}
		}
		t := stint.Thread
		steps = append(steps, w.follow(t, stint.Start, stint.End)...)
		if start := max(stint.Start, t.End); start < stint.End {
			span := &timeline.Span{Start: start, End: stint.End}
			piece := timeline.Piece{Start: start, End: stint.End, Phase: timeline.ExitHandlers, Span: span}
			steps = append(steps, Step{Stretch: Stretch{Piece: piece, Thread: t}, Kernel: true})
		}
	}
	return steps
}

// Outermost returns the paths of the processes that did not crash. One that stopped while an ancestor was stopping
// is left out too, since it matters only as far as it is on that ancestor's path.
func (w *Paths) Outermost() iter.Seq2[*timeline.Process, []Step] {
	return func(yield func(*timeline.Process, []Step) bool) {
		stints := map[*timeline.Process][]timeline.Stint{}
		for _, p := range w.tl.Processes {
			own := p.Stints()
			stints[p] = own
			within := len(own) == 0 || Crashed(p.Final())
			for a, depth := p.Parent, 0; a != nil && !within && depth < maxDepth; a, depth = a.Parent, depth+1 {
				start, end := own[len(own)-1].Start, p.Stopper().End
				overlaps := func(s timeline.Stint) bool { return s.Start < end && start < s.End }
				within = slices.ContainsFunc(stints[a], overlaps)
			}
			if !within && !yield(p, w.Of(p)) {
				return
			}
		}
	}
}

// follow returns what a thread did in a stretch of time, as far as that is before its end.
// Before its start, the path is with whoever started it.
func (w *Paths) follow(t *timeline.Thread, start, end time.Duration) []Step {
	var steps []Step
	w.waiting = append(w.waiting, t)
	defer func() { w.waiting = w.waiting[:len(w.waiting)-1] }()
	if start < t.Start {
		if creator := w.creator(t); w.open(creator) {
			steps = w.follow(creator, start, min(end, t.Start))
		}
	}
	all := w.stretchesOf(t)
	for _, s := range all[sort.Search(len(all), func(i int) bool { return all[i].End > start }):] {
		if s.Start >= end {
			break
		}
		s.Start, s.End = max(s.Start, start), min(s.End, end)
		steps = w.appendWait(steps, Step{Stretch: s})
	}
	return steps
}

func (w *Paths) creator(t *timeline.Thread) *timeline.Thread {
	switch p := t.Process; {
	case t.IsMain() && p.Previous != nil:
		return p.Previous.Main()
	case t.IsMain():
		return nil
	case t.Created.Thread == nil || t.Created.Thread.Group != nil:
		return p.Main()
	}
	return t.Created.Thread
}

// open reports whether the path may go over to a thread. Threads in a deadlock wait in a circle.
func (w *Paths) open(t *timeline.Thread) bool {
	return t != nil && t.Group == nil && len(w.waiting) < maxWaits && !slices.Contains(w.waiting, t)
}

func (w *Paths) stretchesOf(t *timeline.Thread) []Stretch {
	all, known := w.stretches[t]
	if !known {
		for s := range Stretches(t) {
			if s.End > w.since {
				all = append(all, s)
			}
		}
		w.stretches[t] = all
	}
	return all
}

// appendWait adds a step, cut into the part in which the thread that it awaits was there, and the rest.
func (w *Paths) appendWait(steps []Step, s Step) []Step {
	s.Awaited, s.Inferred = w.awaited(s.Stretch)
	if !w.open(s.Awaited) {
		return append(steps, s)
	}
	end := s.End
	add := func(until time.Duration, inner []Step) {
		s.End, s.Steps = until, inner
		if s.Start < until {
			steps, s.Start = append(steps, s), until
		}
	}
	for inner := w.follow(s.Awaited, s.Start, end); len(inner) > 0; {
		n := 1
		for n < len(inner) && inner[n].Start == inner[n-1].End {
			n++
		}
		add(inner[0].Start, nil)
		add(inner[n-1].End, inner[:n])
		inner = inner[n:]
	}
	add(end, nil)
	return steps
}

// awaited returns the thread that a stretch waits for, or nil.
func (w *Paths) awaited(s Stretch) (t *timeline.Thread, inferred bool) {
	if s.Span.Join != nil {
		return s.Span.Join.Target, false
	}
	long := s.Span.State == trace.Blocked && s.Span.Mixed == nil && s.Span.End-s.Span.Start >= longWait
	seen := s.Sample != nil && s.Sample.Wait != nil && s.Span.Start <= s.Sample.Time && s.Sample.Time < s.Span.End
	// A wait with a time limit may have been ended by nobody.
	if !long || !seen || s.Sample.Wait.Timed || w.guesses > maxGuesses {
		return nil, false
	}
	wait, ended := s.Sample.Wait, s.Span.End < s.Thread.End
	switch {
	case wait.AwaitsChild():
		return w.child(s, s.Span.Start), false
	case !ended:
		return nil, false
	case wait.Syscall == "futex":
		return w.waker(s), true
	}
	// The end of a child also closes its pipes, and raises a signal.
	if child := w.child(s, s.Span.End-wakeDelay); child != nil && child.End < s.Span.End+wakeDelay {
		return child, true
	}
	return nil, false
}

// child returns the last thread of the child that ended last from a time until the end of a wait.
// If none did, it is that of the only child alive.
func (w *Paths) child(s Stretch, from time.Duration) *timeline.Thread {
	var last *timeline.Thread
	var alive []*timeline.Thread
	for _, p := range w.children[s.Thread.Process] {
		w.guesses++
		switch t := p.Stopper(); {
		case t.Group != nil || p.End < from || p.Start >= s.Span.End:
		case t.End > s.Span.End:
			alive = append(alive, t)
		case last == nil || t.End > last.End:
			last = t
		}
	}
	if last == nil && len(alive) == 1 {
		return alive[0]
	}
	return last
}

// waker returns the thread that ran as a wait on a futex ended, if only one did.
// Of several from one pool it returns the last.
func (w *Paths) waker(s Stretch) *timeline.Thread {
	woken, margin := s.Span.End, wakeDelay
	// Only eBPF sees a thread become runnable.
	if w.tl.Begin.Backend == "ebpf" {
		margin = wakeError
	}
	var waker *timeline.Thread
	for _, t := range s.Thread.Process.Threads {
		w.guesses++
		times := t.Times(max(woken-margin, s.Span.Start), woken)
		switch {
		case t == s.Thread || times[trace.OnCPU] == 0:
		case waker == nil:
			waker = t
		case t.Entry() == nil || timeline.PlaceOf(t.Entry()) != timeline.PlaceOf(waker.Entry()):
			return nil
		case lastRan(t, woken) > lastRan(waker, woken):
			waker = t
		}
	}
	return waker
}

// lastRan returns when a thread was last on a processor, until a time.
func lastRan(t *timeline.Thread, until time.Duration) time.Duration {
	begun := sort.Search(len(t.States), func(i int) bool { return t.States[i].Start >= until })
	for _, s := range slices.Backward(t.States[:begun]) {
		if s.Times(s.Start, until)[trace.OnCPU] > 0 {
			return min(s.End, until)
		}
	}
	return 0
}
