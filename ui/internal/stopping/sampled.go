package stopping

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Samples have no weight of their own. The events say exactly how long a thread was in each destructor and state,
// and every moment of that goes to the nearest sample that was taken in the same destructor and the same kind of
// state. So the totals stay exact, however few or uneven the samples are.

// Stretch is a piece of a thread's life in which nothing that is known of it changes.
type Stretch struct {
	timeline.Piece
	Thread *timeline.Thread
	// Spans are those that it is in, outermost first, without those that began before its destructor did.
	Spans []Span
	// Sample stands for its stack, or is nil.
	Sample *timeline.Sample
}

// Stretches cuts a thread's whole life.
func Stretches(t *timeline.Thread) iter.Seq[Stretch] {
	return func(yield func(Stretch) bool) {
		var run []Stretch
		for s := range pieces(t) {
			if len(t.Samples) == 0 {
				if !yield(s) {
					return
				}
				continue
			}
			if len(run) > 0 && !run[0].samePlace(s) {
				if !share(run, yield) {
					return
				}
				run = run[:0]
			}
			run = append(run, s)
		}
		if len(run) > 0 {
			share(run, yield)
		}
	}
}

func (s Stretch) samePlace(other Stretch) bool {
	return s.Call == other.Call && s.Phase == other.Phase && slices.Equal(s.Spans, other.Spans)
}

func between(samples []timeline.Sample, start, end time.Duration) []timeline.Sample {
	from := func(t time.Duration) int {
		return sort.Search(len(samples), func(i int) bool { return samples[i].Time >= t })
	}
	return samples[from(start):from(end)]
}

// share hands out the stretches of one place to the samples that were taken there.
func share(run []Stretch, yield func(Stretch) bool) bool {
	all := between(run[0].Thread.Samples, run[0].Start, run[len(run)-1].End)
	var asleep, awake []timeline.Sample
	for _, s := range all {
		if s.Wait != nil {
			asleep = append(asleep, s)
		} else {
			awake = append(awake, s)
		}
	}
	var samples []timeline.Sample
	for i, s := range run {
		switch {
		case s.Span.Mixed != nil:
			samples = all
		case s.Span.State == trace.Blocked:
			samples = between(all, s.Start, s.End)
			if len(samples) == 0 {
				samples = asleep
			}
		case s.Span.State == trace.Runnable && i > 0 && run[i-1].Span.State == trace.Blocked:
			// A thread that has been woken is where it slept until it runs.
		default:
			samples = awake
		}
		if !s.cut(samples, yield) {
			return false
		}
	}
	return true
}

// cut divides a stretch wherever the nearest sample has another stack.
func (s Stretch) cut(samples []timeline.Sample, yield func(Stretch) bool) bool {
	part := s
	part.End = s.Start
	for part.End < s.End {
		sample, until := nearest(samples, part.End, s.Phase == timeline.Running)
		same := sample == part.Sample || sample != nil && part.Sample != nil && sample.Stack == part.Sample.Stack
		if !same {
			if part.End > part.Start && !yield(part) {
				return false
			}
			part.Start, part.Sample = part.End, sample
		}
		part.End = min(until, s.End)
	}
	return yield(part)
}

// nearest returns the sample that stands for a time, or nil, and until when that is so. A thread that is not
// itself in teardown is sampled only at times, and is bounded by the windows of its samples.
func nearest(samples []timeline.Sample, at time.Duration, bounded bool) (*timeline.Sample, time.Duration) {
	const never = time.Duration(1<<63 - 1)
	end := func(i int) time.Duration {
		until := never
		if i+1 < len(samples) {
			until = (samples[i].Time + samples[i+1].Time) / 2
		}
		if bounded {
			until = min(until, samples[i].Window.End)
		}
		return until
	}
	i := sort.Search(len(samples), func(i int) bool { return end(i) > at })
	switch {
	case i == len(samples):
		return nil, never
	case bounded && at < samples[i].Window.Start:
		return nil, samples[i].Window.Start
	}
	return &samples[i], end(i)
}

// Stack returns the thread's whole stack in the stretch, or nil.
func (s Stretch) Stack() *trace.Stack {
	switch {
	case s.Span.Join != nil && s.Span.Join.Stack.Caller() != nil:
		return s.Span.Join.Stack
	case s.Sample != nil:
		return s.Sample.Stack
	}
	return nil
}

// Function returns the innermost destructor, shutdown call or signal handler, or nil.
func (s Stretch) Function() *trace.Location {
	if n := len(s.Spans); n > 0 {
		return s.Spans[n-1].Function
	}
	if s.Call != nil {
		return s.Call.Function
	}
	return nil
}

// Inside is the part of a stack that the events do not show already.
type Inside struct {
	// Frames are the program's own, outermost first.
	Frames []*trace.Location
	// Anchored reports that the first of them is in [Stretch.Function]. It is not if that ended in a jump.
	Anchored bool
	// System names the function of libc or the like that the innermost has called, or is "".
	System string
}

// Inside returns the part of the stack from the stretch's function inwards, or all of it if there is none.
func (s Stretch) Inside() Inside {
	var inside Inside
	stack := s.Stack()
	if stack == nil {
		return inside
	}
	frames := stack.Locations
	if s.Function() != nil {
		frames, inside.Anchored = s.trim(frames)
	}
	shown := func(l *trace.Location) bool { return l != nil && (!l.Background() || l.Signal) && l.Name() != "_start" }
	for _, l := range slices.Backward(frames) {
		if shown(l) {
			inside.Frames = append(inside.Frames, l)
		}
	}
	inside.Anchored = inside.Anchored && shown(frames[len(frames)-1])
	inside.System = systemCallee(frames)
	return inside
}

// systemCallee names the function by which the innermost frames entered libc or the like, or returns "".
func systemCallee(frames []*trace.Location) string {
	n := 0
	for n < len(frames) && frames[n] != nil && frames[n].Module != nil && frames[n].Module.System && !frames[n].Signal {
		n++
	}
	if n == 0 {
		return ""
	}
	system := slices.Clone(frames[:n])
	// If nothing else called it, the outer frames are only libc's loop over the destructors, and the innermost says most.
	if n < len(frames) && frames[n].Name() != "_start" {
		slices.Reverse(system)
	}
	for _, l := range system {
		if len(l.Frames) > 0 {
			return l.Symbol()
		}
	}
	return system[0].Module.Name()
}

// trim drops the frames that lead to the stretch's function, and reports whether the outermost that is left is in that.
func (s Stretch) trim(frames []*trace.Location) ([]*trace.Location, bool) {
	var callers []*trace.Stack
	var functions []*trace.Location
	for _, e := range s.Thread.Process.Exits {
		if e.Thread == s.Thread && e.Time <= s.Start {
			callers = append(callers, e.Stack)
		}
	}
	for c := s.Call; c != nil; c = c.Parent {
		functions = append(functions, c.Function)
		if c.Dlclose != nil {
			callers = append(callers, c.Dlclose.Stack)
		}
	}
	slices.Reverse(functions)
	for _, span := range s.Spans {
		functions = append(functions, span.Function)
		if span.Call != nil {
			callers = append(callers, span.Call.Stack)
		}
	}
	outer := 0
	for _, stack := range callers {
		outer = max(outer, sharedFrames(frames, stack))
	}
	frames = frames[:len(frames)-outer]
	for n, function := range functions {
		for i, l := range slices.Backward(frames) {
			if l == nil || function == nil || l.Entry == 0 || l.Entry != function.Addr {
				continue
			}
			if n == len(functions)-1 {
				return frames[:i+1], true
			}
			frames = frames[:i]
			break
		}
	}
	return frames, false
}

// sharedFrames counts the outermost frames that are also those of a stack, short of its innermost.
func sharedFrames(frames []*trace.Location, stack *trace.Stack) int {
	n := 0
	for stack != nil && n < min(len(frames), len(stack.Locations)-1) {
		a, b := frames[len(frames)-1-n], stack.Locations[len(stack.Locations)-1-n]
		if a == nil || b == nil || a.Addr != b.Addr {
			break
		}
		n++
	}
	return n
}
