package report

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	maxStacks       = 200
	maxStackThreads = 16
	maxFrames       = 128
	maxFunctionName = 1024
	// Recursion is folded if it takes at most maxCycle calls to come round, and does so minTurns times.
	maxCycle, minTurns = 8, 4
)

func newFrame(l *trace.Location, f trace.Frame) Frame {
	out := Frame{Function: describe.Clip(f.Function, maxFunctionName), File: f.File, Line: f.Line}
	if l != nil {
		out.Module, out.System = l.Module.Name(), l.Background()
		out.Guessed, out.Signal = l.Guessed, l.Signal
		out.Interpreted = l.Interpreted
		if l.Module != nil {
			out.BuildID = l.Module.BuildID
		}
	}
	return out
}

// entryFrame describes the function that starts at l.
func entryFrame(l *trace.Location) Frame {
	frames := describe.Frames(l)
	return newFrame(l, frames[len(frames)-1])
}

// newFrames flattens a stack and folds its recursion. It reports whether the frames reach the thread's start.
func newFrames(s *trace.Stack, unloaded map[*trace.Module]bool) (frames []Frame, complete bool) {
	frames = []Frame{}
	if s == nil {
		return frames, false
	}
	for rest := s.Locations; len(rest) > 0; {
		cycle, turns := recursion(rest)
		before := len(frames)
		for _, l := range rest[:cycle] {
			inlined := describe.Frames(l)
			for i, f := range inlined {
				if len(frames) == maxFrames {
					return frames, false
				}
				frame := newFrame(l, f)
				frame.Inlined, frame.Unloaded = i < len(inlined)-1 && !frame.Interpreted, l != nil && unloaded[l.Module]
				frames = append(frames, frame)
			}
		}
		if turns > 1 {
			frames[len(frames)-1].Repeats, frames[len(frames)-1].Cycle = turns-1, len(frames)-before
		}
		rest = rest[cycle*turns:]
	}
	return frames, s.Complete
}

// recursion returns the length of the cycle that the locations start with and how often it occurs, or 1 and 1.
func recursion(locations []*trace.Location) (cycle, turns int) {
	for cycle := 1; cycle <= maxCycle; cycle++ {
		n := cycle
		for n < len(locations) && address(locations[n]) == address(locations[n-cycle]) {
			n++
		}
		if n/cycle >= minTurns {
			return cycle, n / cycle
		}
	}
	return 1, 1
}

var placeSeed = maphash.MakeSeed()

func address(l *trace.Location) uint64 {
	if l == nil {
		return 0
	}
	// One address in an interpreter runs any interpreted code.
	if l.Interpreted {
		return maphash.Comparable(placeSeed, timeline.PlaceOf(l))
	}
	return l.Addr
}

// stackIDs numbers stacks by their addresses, so that equal stacks have equal numbers.
type stackIDs struct {
	byPointer map[*trace.Stack]int
	byContent map[string]int
}

func (ids *stackIDs) of(s *trace.Stack) int {
	if id, ok := ids.byPointer[s]; ok || s == nil {
		return id
	}
	if ids.byPointer == nil {
		ids.byPointer, ids.byContent = map[*trace.Stack]int{}, map[string]int{}
	}
	var content []byte
	for _, l := range s.Locations {
		content = binary.AppendUvarint(content, address(l))
	}
	if ids.byContent[string(content)] == 0 {
		ids.byContent[string(content)] = len(ids.byContent) + 1
	}
	ids.byPointer[s] = ids.byContent[string(content)]
	return ids.byPointer[s]
}

func newCapture(p *timeline.Process, c *timeline.Capture) *Capture {
	type key struct {
		stack int
		cause bool
		phase timeline.Phase
		state trace.State
		wait  trace.Wait
	}
	var ids stackIDs
	var groups [][]*timeline.ThreadCapture
	index := map[key]int{}
	threads := slices.Clone(c.Threads)
	slices.SortStableFunc(threads, func(a, b *timeline.ThreadCapture) int { return a.Thread.Number - b.Thread.Number })
	for _, tc := range threads {
		k := key{ids.of(tc.Stack), tc.Thread == c.Thread, tc.Phase, tc.State, tc.Wait}
		// The workers of a pool often wait in the same place, each on a nameless word of its own.
		k.wait.On.Addr = 0
		if tc.State != trace.Blocked {
			k.state = trace.OnCPU
		}
		if _, ok := index[k]; !ok {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], tc)
	}
	rank := func(tc *timeline.ThreadCapture) int {
		return slices.Index([]bool{tc.Thread == c.Thread, tc.Phase.Teardown(), tc.Thread.IsMain(), tc.Owner != nil, tc.State != trace.Blocked, true}, true)
	}
	slices.SortStableFunc(groups, func(a, b []*timeline.ThreadCapture) int { return cmp.Compare(rank(a[0]), rank(b[0])) })

	unloaded := map[*trace.Module]bool{}
	for _, m := range p.Modules {
		unloaded[m.Module] = m.Unloaded != nil
	}
	out := &Capture{Reason: c.Reason.String(), Time: c.Time, Threads: len(threads), Stacks: []Stack{}}
	for _, t := range p.Threads {
		if t.Fate != timeline.Finished && t.AliveAt(c.Time) && c.Of(t) == nil {
			out.Missed++
		}
	}
	for _, group := range groups[:min(len(groups), maxStacks)] {
		first := *group[0]
		if slices.ContainsFunc(group, func(tc *timeline.ThreadCapture) bool { return tc.Wait.On.Addr != first.Wait.On.Addr }) {
			first.Wait.On.Addr = 0
		}
		s := Stack{Count: len(group), Cause: first.Thread == c.Thread, Phase: first.Phase.String(), State: first.State.String(), Wait: describe.Wait(&first)}
		s.Frames, s.Complete = newFrames(first.Stack, unloaded)
		if first.Call != nil {
			s.Destructor = describe.Call(first.Call)
		}
		for _, tc := range group[:min(len(group), maxStackThreads)] {
			t := tc.Thread
			s.Threads = append(s.Threads, Thread{t.Number, t.TID, t.Name, routine(t), describe.Thread(t)})
		}
		out.Stacks = append(out.Stacks, s)
	}
	return out
}

func routine(t *timeline.Thread) string {
	if t.IsMain() {
		return ""
	}
	return describe.Routine(t.Entry(), t.Created.Stack)
}
