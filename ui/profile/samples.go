package profile

import (
	"iter"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/text"
)

// pprof selects samples by their start label and cannot cut one in two. So spans
// are cut beforehand at the multiples of a round grain, and a range between two
// such multiples is exact. The equal samples of a slice are one, and when
// there are too many even so, the grain grows.
const (
	// maxSamples keeps pprof's flame graph quick.
	maxSamples = 50_000
	// The first grain gives at most timeSlices slices along the trace, and threadSlices in all threads together.
	timeSlices, threadSlices = 2000, 20_000
	finestGrain              = time.Millisecond
)

// kind is the label that says what a sample is of.
type kind uint8

const (
	kindNone kind = iota
	kindThreadCreate
	kindJoin
	kindKeyCreate
	kindKeyDelete
	kindRegister
	kindLoad
	kindUnload
	kindDlclose
	kindExit
	kindThrow
	kindObjectCreate
	kindObjectRelease
	kindSignal
	kindShutdown
	// firstDestructor plus a [trace.DestructorKind] is the kind of a destructor.
	firstDestructor
)

func (k kind) String() string {
	if k >= firstDestructor {
		return trace.DestructorKind(k - firstDestructor).String()
	}
	return [...]string{"thread", "thread-create", "join", "key-create", "key-delete", "register", "load", "unload",
		"dlclose", "exit", "throw", "object-create", "object-release", "signal", "shutdown-call"}[k]
}

// key is everything about a sample but its time.
type key struct {
	owner *owner
	node  *node
	phase timeline.Phase
	state trace.State
	kind  kind
}

type sample struct {
	key
	start  time.Duration
	values [criticalValue + 1]int64
}

type slot struct {
	key
	slice time.Duration
}

type samples struct {
	tree          *tree
	list          []sample
	index         map[slot]int
	grain, length time.Duration
	// bare gives up the frames below the phase, which is the last resort.
	bare bool
}

// newSamples takes the length of the profile and the time of all its threads together.
func newSamples(tree *tree, length time.Duration, total float64) *samples {
	s := &samples{tree: tree, index: map[slot]int{}, grain: finestGrain, length: length}
	for length/s.grain > timeSlices || total/float64(s.grain) > threadSlices && s.grain < length {
		s.grow()
	}
	return s
}

// grow goes through 1, 5, 10, 50 and so on, each a multiple of the last.
func (s *samples) grow() {
	lead := s.grain
	for lead >= 10 {
		lead /= 10
	}
	if lead == 1 {
		s.grain *= 5
	} else {
		s.grain *= 2
	}
}

// slices cuts an interval at the multiples of the grain.
func (s *samples) slices(start, end time.Duration) iter.Seq2[time.Duration, time.Duration] {
	return func(yield func(start, end time.Duration) bool) {
		for start < end {
			next := min(end, start-start%s.grain+s.grain)
			if !yield(start, next) {
				return
			}
			start = next
		}
	}
}

// add adds an amount to one of the values.
func (s *samples) add(k key, start time.Duration, value int, amount int64) {
	next := sample{key: k, start: start}
	next.values[value] = amount
	s.put(next)
	for len(s.list) > maxSamples && !s.bare {
		if s.grain < s.length {
			s.grow()
		} else {
			s.bare = true
		}
		old := s.list
		s.list = s.list[:0]
		clear(s.index)
		for _, each := range old {
			s.put(each)
		}
	}
}

func (s *samples) put(next sample) {
	if s.bare {
		next.node = s.tree.named(next.owner.root, next.phase.String())
	}
	at := slot{next.key, next.start / s.grain}
	if i, ok := s.index[at]; ok {
		same := &s.list[i]
		same.start = min(same.start, next.start)
		for value, amount := range next.values {
			same.values[value] += amount
		}
		return
	}
	s.index[at] = len(s.list)
	s.list = append(s.list, next)
}

func (s *samples) export() []*pprof.Sample {
	out := make([]*pprof.Sample, len(s.list))
	for i, each := range s.list {
		start := each.start
		if each.phase.Teardown() {
			each.values[teardownValue] = each.values[wallValue]
		}
		// pprof's ranges include both ends, so a slice that starts on a round time would be in two of them.
		if start%finestGrain == 0 {
			start++
		}
		o := each.owner
		sample := &pprof.Sample{
			Location: s.tree.named(each.node, each.state.String()).locations(),
			Value:    each.values[:],
			Label: map[string][]string{
				"thread": {text.Safe(o.thread)}, "phase": {each.phase.String()}, "state": {each.state.String()}, "kind": {each.kind.String()},
			},
			NumLabel: map[string][]int64{"pid": {int64(o.pid)}, "start": {int64(start)}},
			NumUnit:  map[string][]string{"start": {"nanoseconds"}},
		}
		if o.tid != 0 {
			sample.NumLabel["tid"] = []int64{int64(o.tid)}
		}
		if o.object != "" {
			sample.Label["object"] = []string{text.Safe(o.object)}
		}
		out[i] = sample
	}
	return out
}
