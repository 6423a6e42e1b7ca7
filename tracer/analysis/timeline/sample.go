package timeline

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// maxSamples bounds the samples of all threads together.
const maxSamples = 200_000

// Sample is a thread's stack at one moment.
type Sample struct {
	Time  time.Duration
	Stack *trace.Stack
	// Wait is nil unless the thread was asleep in a system call.
	Wait *trace.Wait
	// Window is the stretch in which the process was being sampled. The sample says nothing of the time outside it.
	Window *Window
}

// Window is a stretch of time.
type Window struct{ Start, End time.Duration }

func (p *Process) addSample(at time.Duration, e *trace.Sample) {
	t := p.running(e.Thread)
	if t == nil || e.Stack == nil {
		return
	}
	since := min(clamp(e.Since), at)
	if p.live.sampled == nil || p.live.sampled.Start != since {
		p.live.sampled = &Window{Start: since}
	}
	s := Sample{Time: at, Stack: e.Stack, Window: p.live.sampled}
	s.Window.End = max(s.Window.End, at)
	if e.Wait.Kind != trace.WaitNone {
		s.Wait = &e.Wait
	}
	// The samples of a running thread may arrive a little after those of its next sleep.
	i := len(t.Samples)
	for i > 0 && t.Samples[i-1].Time > at {
		i--
		if len(t.Samples)-i > maxNesting {
			return
		}
	}
	t.Samples = slices.Insert(t.Samples, i, s)
}

// unseen stands for the frames between those that a sample has and those that it has borrowed.
var unseen = &trace.Location{Frames: []trace.Frame{{Function: "..."}}}

// completeSamples gives a stack that stops short, as under a function with a huge frame, the outer frames that the
// whole stacks before and after it have in common. Its time would otherwise be missing from all its callers.
func (t *Thread) completeSamples() {
	if len(t.Samples) == 0 {
		return
	}
	completed := map[[3]*trace.Stack]*trace.Stack{}
	previous := -1
	for i, after := range t.Samples {
		if !after.Stack.Complete {
			continue
		}
		for j := previous + 1; j < i && previous >= 0 && t.Samples[previous].Window == after.Window; j++ {
			key := [3]*trace.Stack{t.Samples[previous].Stack, t.Samples[j].Stack, after.Stack}
			if completed[key] == nil {
				completed[key] = complete(key[1], key[0].Locations, key[2].Locations)
			}
			t.Samples[j].Stack = completed[key]
		}
		previous = i
	}
}

func complete(cut *trace.Stack, before, after []*trace.Location) *trace.Stack {
	n := 0
	for n < min(len(before), len(after)) && before[len(before)-1-n] == after[len(after)-1-n] {
		n++
	}
	shared := before[len(before)-n:]
	// A stack that reaches into those frames lacks nothing of interest.
	reaches := func(l *trace.Location) bool { return !l.Background() && slices.Contains(shared, l) }
	if n == 0 || slices.ContainsFunc(cut.Locations, reaches) {
		return cut
	}
	return &trace.Stack{Locations: slices.Concat(cut.Locations, []*trace.Location{unseen}, shared)}
}

// thinSamples drops every other sample once there are too many. It spares each thread's latest, where its teardown is.
func (b *Builder) thinSamples() {
	var threads []*Thread
	total := 0
	for _, p := range b.tl.Processes {
		for _, t := range p.Threads {
			total += len(t.Samples)
			if len(t.Samples) > 1 {
				threads = append(threads, t)
			}
		}
	}
	if total <= maxSamples {
		return
	}
	for _, t := range threads {
		old := len(t.Samples) * 3 / 4
		kept := make([]Sample, 0, len(t.Samples)-old/2)
		for i := 0; i < old; i += 2 {
			kept = append(kept, t.Samples[i])
		}
		t.Samples = append(kept, t.Samples[old:]...)
	}
}
