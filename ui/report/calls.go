package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// maxLines is the number of lines that an episode's calls are collapsed to.
	maxLines = 24
	// slowest and latest are how many such calls keep a line of their own in a long episode.
	slowest, latest = 4, 3
	// slow is the time from which a call is worth a line whoever wrote it, and an account of its states.
	slow = time.Millisecond
)

// boilerplate are the destructors that the toolchain adds to every module, or to every file that includes <iostream>.
var boilerplate = []string{"__do_global_dtors_aux", "_fini", "__do_fini", "std::ios_base::Init::~Init"}

// home returns the module that a call is on behalf of. A static std::string has its destructor in libstdc++.
func home(c *timeline.Call) *trace.Module {
	switch {
	case c.Object.Variable != nil && c.Object.Variable.Module != nil && c.Kind != trace.KeyDestructor:
		return c.Object.Variable.Module
	case c.Registration != nil && c.Registration.Owner != nil:
		return c.Registration.Owner
	case c.Function != nil:
		return c.Function.Module
	}
	return nil
}

// IsRoutine reports a call that every program makes.
func IsRoutine(c *timeline.Call) bool {
	m := home(c)
	return m != nil && m.System || slices.Contains(boilerplate, c.Function.Symbol())
}

// CallEnd returns when a call ended. It leaves out the time that a process takes to be examined and to die.
func CallEnd(c *timeline.Call) time.Duration {
	if final := c.Thread.Process.Final(); !c.Finished && final != nil && final.Time >= c.Start {
		return min(c.End, final.Time)
	}
	return c.End
}

// likeness is how much neighbouring calls must have in common to share a line.
type likeness int

const (
	sameObject likeness = iota
	sameFunction
	sameModule
	anyCalls
)

// collapse puts calls into lines, with as little merging as lets them fit.
func collapse(calls []*timeline.Call) []Calls {
	own := make(map[*timeline.Call]time.Duration, len(calls))
	for _, c := range calls {
		own[c] += CallEnd(c) - c.Start
		if c.Parent != nil {
			own[c.Parent] -= CallEnd(c) - c.Start
		}
	}
	// Telling calls are never merged, and the last that finished before a failure only with their equals.
	telling, last := map[*timeline.Call]bool{}, map[*timeline.Call]bool{}
	for _, c := range slowCalls(calls, own) {
		telling[c] = true
	}
	for i, c := range slices.Backward(calls) {
		if !c.Finished {
			for _, before := range calls[max(i-latest, 0):i] {
				last[before] = !IsRoutine(before)
			}
			for ; c != nil; c = c.Parent {
				telling[c] = true
			}
			break
		}
	}
	apart := func(a, b *timeline.Call, level likeness) bool {
		if last[a] || last[b] {
			level = sameObject
		}
		return telling[a] || telling[b] || !alike(a, b, level)
	}
	var runs [][]*timeline.Call
	for level := sameObject; level == sameObject || len(runs) > maxLines && level <= anyCalls; level++ {
		runs = runs[:0]
		for start, i := 0, 1; i <= len(calls); i++ {
			if i == len(calls) || apart(calls[i-1], calls[i], level) {
				runs, start = append(runs, calls[start:i]), i
			}
		}
	}
	lines, depths := []Calls{}, map[*timeline.Call]int{}
	for _, run := range runs {
		line := newCalls(run, own, telling[run[0]])
		// Only a call with a line of its own indents those inside it.
		for parent := run[0].Parent; parent != nil && line.Depth == 0; parent = parent.Parent {
			line.Depth = depths[parent]
		}
		if len(run) == 1 && (!line.System || telling[run[0]]) {
			depths[run[0]] = line.Depth + 1
		}
		line.System = line.System && !telling[run[0]]
		lines = append(lines, line)
	}
	return lines
}

// slowCalls returns the few calls that took longest by their own doing, and not because they were preempted or stopped.
func slowCalls(calls []*timeline.Call, own map[*timeline.Call]time.Duration) []*timeline.Call {
	cost := map[*timeline.Call]time.Duration{}
	calls = slices.DeleteFunc(slices.Clone(calls), func(c *timeline.Call) bool {
		if own[c] >= slow {
			times := c.Thread.Times(c.Start, CallEnd(c))
			cost[c] = own[c] - times[trace.Runnable] - times[trace.Stopped]
		}
		return cost[c] < slow
	})
	slices.SortStableFunc(calls, func(a, b *timeline.Call) int { return cmp.Compare(cost[b], cost[a]) })
	return calls[:min(len(calls), slowest)]
}

// nameless reports an ELF destructor without a symbol. Most are boilerplate, but there is no telling.
func nameless(c *timeline.Call) bool {
	return c.Kind == trace.ELFDestructor && (c.Function == nil || len(c.Function.Frames) == 0)
}

func alike(a, b *timeline.Call, level likeness) bool {
	switch {
	case level == anyCalls:
		return true
	case (IsRoutine(a) || nameless(a)) && (IsRoutine(b) || nameless(b)):
		return true
	case level == sameModule:
		return home(a) == home(b)
	}
	return a.Kind == b.Kind && address(a.Function) == address(b.Function) &&
		(level == sameFunction || a.Kind == trace.KeyDestructor || a.Object.Variable == b.Object.Variable)
}

func newCalls(run []*timeline.Call, own map[*timeline.Call]time.Duration, telling bool) Calls {
	first := run[0]
	line := Calls{Time: first.Start, Count: len(run), Finished: true, System: true}
	oneFunction, oneKind, rounds := true, true, 0
	var modules []string
	seen := map[*trace.Module]bool{nil: true}
	for _, c := range run {
		line.Duration, line.Finished, line.System = line.Duration+own[c], line.Finished && c.Finished, line.System && IsRoutine(c)
		oneFunction, oneKind = oneFunction && address(c.Function) == address(first.Function), oneKind && c.Kind == first.Kind
		if m := home(c); !seen[m] && !IsRoutine(c) {
			seen[m], modules = true, append(modules, m.Name())
		}
		rounds = max(rounds, c.Round)
	}
	noun := "destructor"
	if oneKind {
		noun = describe.Kind(first.Kind)
	}
	if oneFunction {
		frame := entryFrame(first.Function)
		line.Function = &frame
	}
	switch {
	case len(run) == 1 && (!line.System || telling):
		line.Text, line.Duration = describe.Call(first), CallEnd(first)-first.Start
		if telling && own[first] >= slow {
			line.States = describeStates(first.Thread.Times(first.Start, CallEnd(first)))
		}
	case line.System:
		line.Text, line.Function = describe.Count(len(run), noun)+" of the C and C++ runtimes", nil
	case oneFunction:
		line.Text = fmt.Sprintf("%s %s, %s", noun, describe.Brief(first.Function.Symbol()), describe.Count(len(run), "time"))
		if rounds > 1 {
			line.Text += fmt.Sprintf(", until round %d", rounds)
		}
	case len(modules) == 0:
		line.Text = describe.Count(len(run), noun)
	default:
		line.Text = describe.Count(len(run), noun) + " of " + describe.List(modules, len(modules), 3)
	}
	return line
}

// describeStates lists the states that took a twentieth of the time or more, the longest first.
func describeStates(times timeline.StateTimes) string {
	states := []trace.State{trace.OnCPU, trace.Runnable, trace.Blocked, trace.Stopped}
	slices.SortStableFunc(states, func(a, b trace.State) int { return cmp.Compare(times[b], times[a]) })
	var parts []string
	for _, state := range states {
		if times[state] >= times.Sum()/20 {
			parts = append(parts, state.String()+" "+describe.Duration(times[state]))
		}
	}
	return strings.Join(parts, ", ")
}
