package chart

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
	"github.com/ortrace/ortrace/ui/text"
)

// Teardown is often a millisecond at the end of a long run, and a hang a
// millisecond followed by a long wait. This file finds that millisecond.

// lull is how many times longer than the action a pause has to be for a view to leave it out.
const lull = 6

// protagonist returns the first process that crashed or hung, or else the root command.
func (b *builder) protagonist() *timeline.Process {
	var first *timeline.Process
	for _, p := range b.tl.Processes {
		c := p.Final()
		if failed(p.Outcome) && stopping.Crashed(c) && (first == nil || p.End < first.End) {
			first = p
		}
	}
	if first == nil {
		return b.tl.Root()
	}
	return first
}

// maxCrashes bounds the list of crashes. Each still has its flag on the timeline.
const maxCrashes = 20

// addCrash lists a process that crashed or hung, and opens its section, unless an error says why it did.
func (b *builder) addCrash(p *timeline.Process, findings []trace.Finding) {
	c := p.Final()
	failed := stopping.Crashed(c) || c != nil && c.Reason == trace.CaptureTimeout
	if !failed || len(b.Crashes) == maxCrashes || stopping.Explained(p, findings) {
		return
	}
	fate := "timed out"
	if stopping.Crashed(c) {
		fate = "was killed by " + trace.SignalName(c.Signal)
	}
	if tc := c.Of(c.Thread); tc != nil && describe.Site(tc.Stack) != "" {
		fate += " in " + describe.Site(tc.Stack)
	}
	b.Sections[b.processes[p]].Collapsed = false
	b.Crashes = append(b.Crashes, Crash{text.Safe(fmt.Sprintf("%s (pid %d) %s", p.Name(), p.PID, fate)), b.teardown(p)})
}

// moments returns the times at which a process tore something down, up to the last time that it made progress.
func (b *builder) moments(p *timeline.Process) (moments []time.Duration, last time.Duration) {
	section := b.Sections[b.processes[p]]
	for _, lane := range b.Lanes[section.First:section.End] {
		for _, level := range lane.Nested {
			for _, item := range level {
				moments = append(moments, item.Start)
			}
		}
		if t := lane.Thread; t != nil && t.Fate == timeline.Finished {
			moments = append(moments, t.End)
		}
	}
	for _, o := range p.Objects {
		for _, use := range o.Releases {
			moments = append(moments, use.Time)
		}
	}
	c := p.Final()
	if c == nil {
		return moments, p.End
	}
	// What follows the last destructor is the kernel's time and ortrace's own.
	if t := c.Thread; c.Reason == trace.CaptureExit && t != nil && len(t.Calls) > 0 && len(p.Exits) > 0 {
		if call := t.Calls[len(t.Calls)-1]; call.Start > p.Exits[0].Time {
			return moments, min(call.End, c.Time)
		}
	}
	if c.Reason == trace.CaptureExit || stopping.Crashed(c) {
		return moments, c.Time
	}
	for _, t := range c.Threads {
		if i := waitSpan(t); i >= 0 && (t.Owner != nil || t.Phase.Teardown()) {
			moments = append(moments, t.Thread.States[i].Start)
		}
	}
	if len(moments) == 0 {
		return nil, c.Time
	}
	return moments, slices.Max(moments)
}

// teardown returns the last burst of teardown in a process, or its whole life if it had none.
func (b *builder) teardown(p *timeline.Process) Focus {
	moments, last := b.moments(p)
	focus := Focus{From: last, To: last, Lane: b.lane(p.Main())}
	if c := p.Final(); c != nil && b.lane(c.Thread) != None {
		focus.Lane = b.lane(c.Thread)
	}
	slices.Sort(moments)
	if i, _ := slices.BinarySearch(moments, last); i > 0 {
		focus.From = moments[i-1]
	}
	if len(p.Exits) > 0 {
		focus.From = min(focus.From, p.Exits[0].Time)
	}
	if p.Stop != nil {
		focus.From = min(focus.From, p.Stop.Time)
	}
	if focus.From == last {
		return Focus{p.Start, last, focus.Lane}.withRoom(p)
	}
	if i, _ := slices.BinarySearch(moments, last-lull*(last-focus.From)); i < len(moments) {
		focus.From = min(focus.From, moments[i])
	}
	return focus.withRoom(p)
}

// withRoom extends a view that ends where a hang begins, so that the waits can be seen.
func (f Focus) withRoom(p *timeline.Process) Focus {
	if c := p.Final(); c != nil && c.Reason != trace.CaptureExit && c.Time > f.To {
		f.To = min(c.Time, f.To+(f.To-f.From)*2/3)
	}
	return f
}

// around returns a view of the times that leaves out those before a lull.
func around(times []time.Duration) (from, to time.Duration) {
	slices.Sort(times)
	from, to = times[len(times)-1], times[len(times)-1]
	for _, t := range slices.Backward(times) {
		// Steps that are nearly simultaneous make any pause look long, so the pause must be long in itself too.
		if pause := from - t; to > from && pause > lull*(to-from) && pause > 50*time.Millisecond {
			break
		}
		from = t
	}
	return from, to
}

func (b *builder) addFinding(f trace.Finding) {
	placed := Finding{
		Class: text.Safe(f.Class), Severity: f.Severity.String(), Confidence: f.Confidence.String(), Count: f.Count,
		Process: text.Safe("pid " + strconv.Itoa(f.PID) + "  " + describe.Clip(describe.Command(f.Command), 120)),
		Title:   text.Safe(f.Title), Summary: text.Safe(f.Summary), Meanwhile: text.Safe(f.Meanwhile), Fix: text.Safe(f.Fix),
		Focus: Focus{To: b.End, Lane: None},
	}
	involve := func(lane int) {
		if lane != None && !slices.Contains(placed.Lanes, lane) {
			placed.Lanes = append(placed.Lanes, lane)
		}
	}
	when := b.End
	for _, s := range f.Evidence {
		lane := None
		if p := b.processAt(s.PID, s.Time); p != nil {
			lane = b.lane(p.ThreadAt(s.TID, s.Time))
		}
		involve(lane)
		when = s.Time
		placed.Steps = append(placed.Steps, Step{s.Time, lane, text.Safe(s.Thread), text.Safe(s.Text),
			text.Safe(describe.Source(s.Source.File, s.Source.Line)), b.stack(s.Stack)})
	}
	if p := b.processAt(f.PID, when); p != nil {
		placed.Focus = b.focusOn(p, placed.Steps)
		section := b.Sections[b.processes[p]]
		for lane := section.First; lane < section.End; lane++ {
			if l := b.Lanes[lane]; l.Thread == nil && slices.Contains(f.Parties, b.Strings[l.Label]) {
				involve(lane)
			}
		}
	}
	b.Findings = append(b.Findings, placed)
}

func (b *builder) focusOn(p *timeline.Process, steps []Step) Focus {
	focus := b.teardown(p)
	_, last := b.moments(p)
	var times []time.Duration
	for _, s := range steps {
		at := min(s.Time, last)
		times = append(times, at)
		if s.Lane == None {
			continue
		}
		focus.Lane = s.Lane
		// The phase that a step is in explains it.
		if nested := b.Lanes[s.Lane].Nested; len(nested) > 0 {
			if i := slices.IndexFunc(nested[0], func(item Item) bool { return item.Start <= at && at <= item.End }); i >= 0 {
				times = append(times, nested[0][i].Start)
			}
		}
	}
	if len(times) == 0 {
		return focus
	}
	from, to := around(times)
	if from == to {
		return Focus{min(focus.From, from), max(focus.To, to), focus.Lane}
	}
	if to == last {
		return Focus{from, to, focus.Lane}.withRoom(p)
	}
	return Focus{from, to, focus.Lane}
}
