package diff

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
)

// steps returns a process's steps of teardown, each where it first came, and the time that each took in all.
func steps(p *timeline.Process) (order []string, times map[string]time.Duration) {
	first, times := map[string]time.Duration{}, map[string]time.Duration{}
	add := func(name string, at time.Duration) {
		earlier, known := first[name]
		if !known {
			order, earlier = append(order, name), at
		}
		first[name] = min(earlier, at)
	}
	for _, e := range p.Exits {
		add("exit", e.Time)
	}
	type callee struct {
		kind     trace.DestructorKind
		function *trace.Location
		object   *trace.Variable
	}
	names := map[callee]string{}
	destructor := func(c callee, at, took time.Duration) {
		if names[c] == "" {
			names[c] = describe.Kind(c.kind) + " " + function(c.function) + variable(c.object)
		}
		add(names[c], at)
		times[names[c]] += took
	}
	for _, t := range p.Threads {
		for _, c := range t.Calls {
			if !report.IsRoutine(c) {
				destructor(callee{c.Kind, c.Function, c.Object.Variable}, c.Start, report.CallEnd(c)-c.Start)
			}
		}
	}
	for _, g := range p.Groups {
		for _, c := range g.Calls {
			for _, states := range c.Times {
				destructor(callee{kind: c.Kind, function: c.Function}, g.Start, states.Sum())
			}
		}
	}
	for _, c := range p.Shutdowns {
		if c.Teardown() {
			name := "shutdown call " + function(c.Function)
			add(name, c.Time)
			times[name] += max(c.End-c.Time, 0)
		}
	}
	for _, m := range p.Modules {
		if m.Unloaded != nil {
			add("unload of "+m.Name(), m.Unloaded.Time)
		}
	}
	slices.SortStableFunc(order, func(a, b string) int { return cmp.Compare(first[a], first[b]) })
	return order, times
}

// function names code without its address, which another build would change.
func function(l *trace.Location) string {
	switch {
	case l != nil && len(l.Frames) > 0:
		return describe.Short(l.Symbol())
	case l == nil || l.Module == nil:
		return "in no known file"
	case l.Module.Main:
		return "in the program"
	}
	return "in " + l.Module.Name()
}

func variable(v *trace.Variable) string {
	if v == nil || v.Name+v.Maker == "" {
		return ""
	}
	return " for " + describe.Short(describe.Data(trace.Pointer{Variable: v}))
}

// threadsAtExit counts the other threads that were alive when exit was called or the process died, by what they ran.
func threadsAtExit(p *timeline.Process) map[string]int {
	at := p.End
	if len(p.Exits) > 0 {
		at = p.Exits[0].Time
	} else if c := p.Final(); c != nil {
		at = c.Time
	}
	counts := map[string]int{}
	for _, t := range p.Threads[1:] {
		if !t.AliveAt(at) {
			continue
		}
		name := function(t.Entry())
		if l, _ := describe.Caller(t.Created.Stack); l != nil && len(l.Frames) > 0 && describe.Standard(name, "") {
			name = describe.Routine(t.Entry(), t.Created.Stack)
		}
		counts[name]++
	}
	return counts
}

// moves explains one order of steps in terms of another with the fewest moves. The steps that stay are the
// longest run, with holes, that is in the same order in both. Each other step has passed one of those, and
// is given with the one that is now beside it.
func moves(good, bad []string) []Move {
	place := map[string]int{}
	for i, name := range good {
		place[name] = i
	}
	// ends[n] is the step that ends the best run of n+1 steps so far.
	var ends []int
	previous := make([]int, len(bad))
	for i, name := range bad {
		n := sort.Search(len(ends), func(n int) bool { return place[bad[ends[n]]] > place[name] })
		previous[i] = -1
		if n > 0 {
			previous[i] = ends[n-1]
		}
		if n == len(ends) {
			ends = append(ends, i)
		}
		ends[n] = i
	}
	stay := ends
	for n := len(ends) - 1; n > 0; n-- {
		stay[n-1] = previous[stay[n]]
	}
	moved := []Move{}
	for i, name := range bad {
		next, stays := slices.BinarySearch(stay, i)
		switch {
		case stays:
		case next < len(stay) && place[bad[stay[next]]] < place[name]:
			moved = append(moved, Move{Step: name, Before: bad[stay[next]]})
		default:
			moved = append(moved, Move{Step: name, After: bad[stay[next-1]]})
		}
	}
	return moved
}
