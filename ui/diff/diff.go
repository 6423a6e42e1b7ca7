// Package diff says what changed between two traces. It is internal to ortrace.
//
// Everything is matched by name, so that two builds compare. Strings in a [Diff] are as the traced programs gave them.
package diff

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
)

// Trace is one side of a comparison.
type Trace struct {
	Timeline *timeline.Timeline
	Findings []trace.Finding
}

// Pair is a value in each of the two traces.
type Pair[T any] struct {
	Good T `json:"good"`
	Bad  T `json:"bad"`
}

// Diff is what "ortrace diff --format json" prints. Its fields may be added to, but never renamed or removed.
type Diff struct {
	Version  int                 `json:"version"`
	Outcome  Pair[string]        `json:"outcome"`
	Shutdown Pair[time.Duration] `json:"shutdown_ns"`
	// Gaps counts what each trace did not see, which may pass for a change.
	Gaps Pair[int] `json:"gaps"`
	// Findings, and Others among the programs, has those that only one trace has.
	Findings Pair[[]report.Finding] `json:"findings"`
	Others   Pair[[]string]         `json:"other_programs"`
	Programs []Program              `json:"programs"`
}

// Program compares the runs of one program.
type Program struct {
	Name string `json:"name"`
	// Steps has the steps of teardown that only one trace has.
	Steps Pair[[]string] `json:"steps"`
	Moved []Move         `json:"moved"`
	// Threads has the kinds of thread of which another number was alive at exit.
	Threads []Change[int] `json:"threads_at_exit"`
	// Times has the total of every destructor and shutdown call, the greatest change first.
	Times []Change[time.Duration] `json:"times_ns"`
}

// Move is a step that changed places. In the bad trace it comes before or after another, unlike in the good one.
type Move struct {
	Step   string `json:"step"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// Change is a named figure in each of the two traces.
type Change[T any] struct {
	Name string `json:"name"`
	Pair[T]
}

// New compares two traces.
func New(good, bad Trace) *Diff {
	d := &Diff{
		Version:  1,
		Outcome:  Pair[string]{describe.Outcome(good.Timeline.Outcome), describe.Outcome(bad.Timeline.Outcome)},
		Gaps:     Pair[int]{len(good.Timeline.Gaps), len(bad.Timeline.Gaps)},
		Findings: Pair[[]report.Finding]{ownFindings(good, bad), ownFindings(bad, good)},
		Programs: []Program{},
	}
	before, after := programs(good.Timeline), programs(bad.Timeline)
	if before[root] != nil && after[root] != nil {
		d.Shutdown = Pair[time.Duration]{before[root].Stopping(), after[root].Stopping()}
	}
	beforeNames, afterNames := slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))
	d.Others = Pair[[]string]{without(beforeNames, afterNames), without(afterNames, beforeNames)}
	for _, name := range afterNames {
		if before[name] != nil {
			d.Programs = append(d.Programs, compare(before[name], after[name]))
		}
	}
	return d
}

func ownFindings(of, other Trace) []report.Finding {
	own := []report.Finding{}
	for _, f := range of.Findings {
		same := func(g trace.Finding) bool { return g.Fingerprint == f.Fingerprint && g.Severity == f.Severity }
		if !slices.ContainsFunc(other.Findings, same) {
			own = append(own, report.NewFinding(f))
		}
	}
	return own
}

// root stands for the root command, which two builds may well name differently.
const root = ""

// programs returns a process for each program: the first that a signal killed, or else the first.
func programs(tl *timeline.Timeline) map[string]*timeline.Process {
	byName := map[string]*timeline.Process{}
	killed := func(p *timeline.Process) bool { return p.Outcome.Kind == trace.OutcomeSignal }
	for _, p := range tl.Processes {
		first := byName[p.Name()]
		switch {
		case p == tl.Root():
			byName[root] = p
		case p.Next != nil:
		case first == nil || killed(p) && !killed(first):
			byName[p.Name()] = p
		}
	}
	return byName
}

func compare(good, bad *timeline.Process) Program {
	before, beforeTimes := steps(good)
	after, afterTimes := steps(bad)
	p := Program{Name: bad.Name(), Steps: Pair[[]string]{without(before, after), without(after, before)}}
	p.Moved = moves(without(before, p.Steps.Good), without(after, p.Steps.Bad))
	p.Times = changes(beforeTimes, afterTimes)
	threads := changes(threadsAtExit(good), threadsAtExit(bad))
	p.Threads = slices.DeleteFunc(threads, func(c Change[int]) bool { return c.Good == c.Bad })
	return p
}

// without returns the names that are not among the others.
func without(names, others []string) []string {
	known := map[string]bool{}
	for _, name := range others {
		known[name] = true
	}
	return slices.DeleteFunc(append([]string{}, names...), func(name string) bool { return known[name] })
}

// changes pairs figures by name, the greatest change first.
func changes[T int | time.Duration](good, bad map[string]T) []Change[T] {
	names := maps.Clone(good)
	maps.Copy(names, bad)
	all := []Change[T]{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		all = append(all, Change[T]{name, Pair[T]{good[name], bad[name]}})
	}
	size := func(c Change[T]) T { return max(c.Bad-c.Good, c.Good-c.Bad) }
	slices.SortStableFunc(all, func(a, b Change[T]) int { return cmp.Compare(size(b), size(a)) })
	return all
}
