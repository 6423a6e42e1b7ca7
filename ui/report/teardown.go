package report

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	maxEpisodes  = 12
	maxMeanwhile = 5
)

// episode is an [Episode] before it is put into words.
type episode struct {
	kind       string
	thread     *timeline.Thread
	start, end time.Duration
	finished   bool
	calls      []*timeline.Call
	exit       *timeline.Exit
	dlclose    *timeline.Dlclose
	count      int
	total      time.Duration
}

// episodes cuts each thread's calls into episodes. A dlclose inside a destructor stays part of that destructor.
func episodes(p *timeline.Process, yield func(episode)) {
	exits := map[*timeline.Thread]*timeline.Exit{}
	for _, e := range slices.Backward(p.Exits) {
		exits[e.Thread] = e
	}
	closing := map[*timeline.Dlclose][]*timeline.Call{}
	for _, t := range p.Threads {
		own := episode{kind: "thread-exit", thread: t, end: t.End, finished: t.Fate == timeline.Finished}
		last := episode{kind: "exit", thread: t, end: t.End, finished: p.Outcome.Kind == trace.OutcomeExit, exit: exits[t]}
		var root *timeline.Call
		for _, c := range t.Calls {
			if c.Parent == nil || root == nil {
				root = c
			}
			switch {
			case root.Dlclose != nil:
				closing[root.Dlclose] = append(closing[root.Dlclose], c)
			case last.exit != nil && c.Start >= last.exit.Time || root.Kind >= trace.ExitHandler:
				last.calls = append(last.calls, c)
			default:
				own.calls = append(own.calls, c)
			}
		}
		if len(own.calls) > 0 {
			own.start = own.calls[0].Start
			if last.exit != nil {
				own.end, own.finished = last.exit.Time, own.calls[len(own.calls)-1].Finished
			}
			yield(own)
		}
		if last.exit != nil {
			last.start = last.exit.Time
			yield(last)
		} else if len(last.calls) > 0 {
			last.start = last.calls[0].Start
			yield(last)
		}
	}
	for _, d := range p.Dlcloses {
		if d.Thread != nil && (d.Call == nil || len(d.Unloaded) > 0 || !d.Finished) {
			yield(episode{kind: "dlclose", thread: d.Thread, start: d.Time, end: d.End, finished: d.Finished, calls: closing[d], dlclose: d})
		}
	}
}

// signature is equal for episodes that a reader would call the same. It uses addresses in
// files, which survive a reload.
func (e episode) signature(sig []byte) []byte {
	location := func(l *trace.Location) {
		if l != nil && l.Module != nil {
			sig = binary.AppendUvarint(sig, l.Addr-l.Module.Bias)
		} else {
			sig = binary.AppendUvarint(sig, address(l))
		}
	}
	sig = strconv.AppendBool(append(sig, e.kind...), e.finished)
	if d := e.dlclose; d != nil {
		location(d.Stack.Caller())
		sig = append(append(sig, closed(d)...), byte(len(d.Unloaded)))
	} else if location(e.thread.Entry()); e.kind == "exit" {
		sig = binary.AppendUvarint(sig, uint64(e.thread.Number))
	}
	for _, c := range e.calls {
		location(c.Function)
	}
	return sig
}

func closed(d *timeline.Dlclose) string {
	if d.Module == nil {
		return "an unknown handle"
	}
	return d.Module.Name()
}

func newTeardown(p *timeline.Process) (account []Episode, omitted int) {
	var all []episode
	var sig []byte
	index := map[string]int{}
	episodes(p, func(e episode) {
		sig = e.signature(sig[:0])
		i, ok := index[string(sig)]
		if !ok {
			i, index[string(sig)], all = len(all), len(all), append(all, e)
		}
		e.count, e.total = all[i].count+1, all[i].total+e.end-e.start
		if e.end-e.start >= all[i].end-all[i].start {
			all[i] = e
		}
		all[i].count, all[i].total = e.count, e.total
	})
	if len(all) > maxEpisodes {
		rank := func(e episode) int {
			return slices.Index([]bool{e.kind == "exit", !e.finished, len(e.calls) > 0, true}, true)
		}
		slices.SortStableFunc(all, func(a, b episode) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.end, a.end)) })
		for _, e := range all[maxEpisodes:] {
			omitted += e.count
		}
		all = all[:maxEpisodes]
	}

	account = []Episode{}
	for i, g := range p.Groups {
		if len(g.Calls) > 0 && i < maxEpisodes {
			account = append(account, foldedEpisode(g))
		} else if len(g.Calls) > 0 {
			omitted += g.Count
		}
	}
	folded := len(account)
	shutdowns, more := shutdownEpisodes(p)
	account = append(account, shutdowns...)
	for _, e := range all {
		account = append(account, Episode{
			Kind: e.kind, Time: e.start, Duration: e.end - e.start, Finished: e.finished, TID: e.thread.TID, Text: e.describe(),
			Count: e.count, Total: e.total, Calls: collapse(e.calls), Meanwhile: meanwhile(p, e),
		})
	}
	slices.SortStableFunc(account[folded:], func(a, b Episode) int { return cmp.Compare(a.Time, b.Time) })
	return account, omitted + more
}

func foldedEpisode(g *timeline.Group) Episode {
	out := Episode{Kind: "thread-exit", Time: g.Start, Finished: true, Count: g.Count, Meanwhile: []string{},
		Text: describe.Count(g.Count, "early thread") + parenthesis(describe.Routine(g.Entry(), g.Stack)) + " ended, and only their totals are kept"}
	for _, c := range g.Calls[:min(len(g.Calls), maxLines)] {
		frame := entryFrame(c.Function)
		line := Calls{Time: g.Start, Count: c.Count, Finished: true, Function: &frame, System: frame.System,
			Text: describe.Kind(c.Kind) + " " + describe.Brief(frame.Function) + ", " + describe.Count(c.Count, "time")}
		for _, times := range c.Times {
			line.Duration += times.Sum()
		}
		out.Calls, out.Total = append(out.Calls, line), out.Total+line.Duration
	}
	return out
}

func parenthesis(s string) string {
	if s == "" {
		return ""
	}
	return " (" + s + ")"
}

// who names a thread with its routine.
func who(t *timeline.Thread) string { return describe.Thread(t) + parenthesis(routine(t)) }

// from says where a call came from, or returns "".
func from(s *trace.Stack) string {
	if site := describe.Site(s); site != "" {
		return " from " + site
	}
	return ""
}

func (e episode) describe() string {
	t := e.thread
	switch {
	case e.dlclose != nil:
		d := e.dlclose
		s := who(t) + " called dlclose on " + closed(d) + from(d.Stack)
		var names []string
		for _, m := range d.Unloaded {
			names = append(names, m.Name())
		}
		switch {
		case len(names) == 1 && d.Unloaded[0] == d.Module:
			return s + ", which unmapped it"
		case len(names) > 0:
			return s + ", which unmapped " + describe.List(names, len(names), 4)
		case d.Finished:
			return s + ", which unmapped nothing"
		}
		return s
	case e.exit != nil:
		// When main returns, libc calls exit itself, and only _start is left of the program.
		stack := e.exit.Stack
		l, f := describe.Caller(stack)
		onlyStart := l == nil || f.Function == "_start" || l == stack.Locations[len(stack.Locations)-1]
		whole := stack != nil && stack.Complete
		if t.IsMain() && whole && onlyStart {
			return fmt.Sprintf("main returned %d", e.exit.Status)
		}
		return fmt.Sprintf("%s called exit(%d)%s", who(t), e.exit.Status, from(e.exit.Stack))
	case e.kind == "exit":
		return who(t) + " ran exit handlers"
	case t.Quit != nil:
		return who(t) + " called pthread_exit" + from(t.Quit.Stack)
	case t.Cancelled != nil:
		return who(t) + " ended, after " + describe.Thread(t.Cancelled.Thread) + " cancelled it"
	}
	return who(t) + " returned"
}

// meanwhile says what the other threads did during an episode, with those alike together.
func meanwhile(p *timeline.Process, e episode) []string {
	type key struct {
		entry *trace.Location
		doing string
	}
	type group struct {
		first *timeline.Thread
		doing string
		count int
	}
	var groups []*group
	index := map[key]*group{}
	for _, t := range p.Threads {
		if t == e.thread || t.Start > e.end || t.End < e.start {
			continue
		}
		k := key{t.Entry(), activity(t, e)}
		if t.IsMain() {
			k.entry = &trace.Location{}
		}
		if index[k] == nil {
			index[k] = &group{first: t, doing: k.doing}
			groups = append(groups, index[k])
		}
		index[k].count++
	}
	// Threads that slept throughout matter least.
	idle := func(g *group) int { return slices.Index([]bool{g.doing != "was blocked", true}, true) }
	slices.SortStableFunc(groups, func(a, b *group) int { return idle(a) - idle(b) })
	lines, rest := []string{}, 0
	for i, g := range groups {
		switch {
		case i >= maxMeanwhile:
			rest += g.count
		case g.count == 1:
			lines = append(lines, who(g.first)+" "+g.doing)
		default:
			lines = append(lines, describe.Count(g.count, "thread")+parenthesis(routine(g.first))+" "+strings.Replace(g.doing, "was ", "were ", 1))
		}
	}
	if rest > 0 {
		lines = append(lines, "and "+describe.Count(rest, "more thread"))
	}
	return lines
}

func activity(t *timeline.Thread, e episode) string {
	if t.Fate == timeline.Finished && t.End <= e.end {
		return "ended"
	}
	start, end := max(e.start, t.Start), min(e.end, t.End)
	m, times := t.At(start+(end-start)/2), t.Times(start, end)
	// A thread is woken or stopped in order to be killed, which is not what it was doing.
	if c := t.Process.Final(); c != nil && start < c.Time && c.Time <= end {
		if tc := c.Of(t); tc != nil && tc.State == trace.Blocked && tc.Wait.Kind != trace.WaitNone && t.Times(start, c.Time)[trace.OnCPU] < (c.Time-start)/20 {
			// Threads that wait on different nameless words still read alike.
			wait := *tc
			wait.Wait.On.Addr = 0
			return "was " + describe.Wait(&wait)
		}
		m, times = t.At(start+(c.Time-start)/2), t.Times(start, c.Time)
	}
	active := times[trace.OnCPU] + times[trace.Runnable]
	switch {
	case m.Join != nil && m.Join.Target == e.thread:
		return "was waiting to join it"
	case m.Join != nil:
		return "was joining " + describe.Thread(m.Join.Target)
	case m.Call != nil:
		return "was in " + describe.Kind(m.Call.Kind) + " " + describe.Brief(m.Call.Function.Symbol())
	case m.Phase.Teardown() && m.Phase != timeline.Shutdown:
		return "was in phase " + m.Phase.String()
	case times[trace.Stopped] > times.Sum()/2:
		return "was stopped"
	case active > times.Sum()/2 || times.Sum() == 0 && m.Span.State <= trace.Runnable:
		if times[trace.OnCPU] == 0 {
			return "was ready to run"
		}
		return "was running"
	case m.Span.Futex.Variable != nil && m.Span.Futex.Variable.Name == "_rtld_global":
		return "was waiting for the loader lock"
	case m.Span.Futex.Variable != nil:
		return "was waiting on " + describe.Brief(describe.Data(m.Span.Futex))
	case active > times.Sum()/20:
		return "was running at times"
	}
	return "was blocked"
}
