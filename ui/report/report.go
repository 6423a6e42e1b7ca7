package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

// The bounds that keep a report readable, however large the trace.
const (
	maxNotes     = 50
	maxProcesses = 8
	maxOthers    = 20
	maxObjects   = 24
	maxHistory   = 6
)

// New returns the report on a timeline and its findings, which keep their order.
func New(tl *timeline.Timeline, findings []trace.Finding) *Report {
	c := tl.Counts
	r := &Report{
		Version: 1, Backend: tl.Begin.Backend, BackendReason: tl.Begin.Reason, Verb: tl.Begin.Verb,
		Command: list(tl.Begin.Command), Duration: tl.End, CutShort: tl.CutShort, Outcome: newOutcome(tl.Outcome),
		Counts: Counts{c.Processes, c.Threads, c.KeyDestructors, c.TLSDestructors, c.ExitHandlers, c.ELFDestructors, c.LostEvents},
		Gaps:   newGaps(tl.Gaps), Notes: []Note{}, Findings: []Finding{}, Failures: []Failure{}, Processes: []Process{},
		outcome: "No process was traced.",
	}
	for _, n := range tl.Notes {
		if note := (Note{n.Text, n.Routine}); len(r.Notes) < maxNotes && !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	for _, f := range findings {
		r.Findings = append(r.Findings, NewFinding(f))
	}
	r.addProcesses(tl, findings)
	r.addProve(tl)
	return r
}

// list returns a slice that JSON spells as [] and not as null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func newOutcome(o trace.Outcome) Outcome {
	switch o.Kind {
	case trace.OutcomeExit:
		return Outcome{Kind: o.Kind.String(), Code: &o.Code}
	case trace.OutcomeSignal:
		return Outcome{Kind: o.Kind.String(), Signal: trace.SignalName(o.Signal)}
	case trace.OutcomeTimeout, trace.OutcomeDetached:
		return Outcome{Kind: o.Kind.String()}
	}
	return Outcome{Kind: trace.OutcomeUnknown.String()}
}

// NewFinding returns a finding as a report gives it.
func NewFinding(f trace.Finding) Finding {
	out := Finding{
		Class: f.Class, Severity: f.Severity.String(), Confidence: f.Confidence.String(), Fingerprint: f.Fingerprint,
		Count: f.Count, PID: f.PID, Command: list(f.Command), Title: f.Title, Summary: f.Summary,
		Meanwhile: f.Meanwhile, Fix: f.Fix, Test: f.Test, Parties: list(f.Parties), Evidence: []Evidence{},
	}
	for _, s := range f.Evidence {
		frames, _ := newFrames(s.Stack, nil)
		out.Evidence = append(out.Evidence, Evidence{s.Time, s.PID, s.TID, s.Thread, s.Text, s.Source.File, s.Source.Line, frames})
	}
	return out
}

// crashSignals are raised by a program's own faults, unlike SIGPIPE or SIGTERM.
var crashSignals = []string{"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS"}

func crashed(o trace.Outcome) bool {
	return o.Kind == trace.OutcomeSignal && slices.Contains(crashSignals, trace.SignalName(o.Signal))
}

// outcomeOf tells a process that ortrace ended at the time-out from one that something else killed.
func outcomeOf(tl *timeline.Timeline, p *timeline.Process) trace.Outcome {
	if p == tl.Root() && tl.Outcome.Kind != trace.OutcomeUnknown {
		return tl.Outcome
	}
	if c := p.Final(); c != nil && c.Reason == trace.CaptureTimeout {
		return trace.Outcome{Kind: trace.OutcomeTimeout}
	}
	return p.Outcome
}

// The ranks of a process's claim to an account of its own.
const (
	rankError = iota
	rankFailedRoot
	rankFailed
	rankWarning
	rankRoot
	rankOther
)

func (r *Report) addProcesses(tl *timeline.Timeline, findings []trace.Finding) {
	worst := map[int]trace.Severity{}
	for _, f := range findings {
		worst[f.PID] = max(worst[f.PID], f.Severity)
	}
	root, ranks := tl.Root(), map[*timeline.Process]int{}
	for _, p := range tl.Processes {
		outcome, c := outcomeOf(tl, p), p.Final()
		failed := crashed(outcome) || outcome.Kind == trace.OutcomeTimeout || c != nil && c.Reason == trace.CaptureInterrupt
		switch {
		case worst[p.PID] == trace.SeverityError && p.Next == nil:
			ranks[p] = rankError
		case p == root && (failed || outcome.Kind == trace.OutcomeSignal):
			ranks[p] = rankFailedRoot
		case failed:
			ranks[p] = rankFailed
		case worst[p.PID] == trace.SeverityWarning && p.Next == nil:
			ranks[p] = rankWarning
		case p == root:
			ranks[p] = rankRoot
		default:
			ranks[p] = rankOther
		}
	}
	size := func(p *timeline.Process) int {
		// A server under a wrapper may have one thread and nothing to show but a slow stop.
		return len(p.Threads) + len(p.Objects) + len(p.Dlcloses) + int(p.Stopping()/noticeable)
	}
	processes := slices.Clone(tl.Processes)
	slices.SortStableFunc(processes, func(a, b *timeline.Process) int { return cmp.Or(ranks[a]-ranks[b], size(b)-size(a)) })

	others, shown, paths := map[string]int{}, map[string]bool{}, stopping.NewPaths(tl)
	for _, p := range processes {
		outcome := outcomeOf(tl, p)
		fate := describe.Outcome(outcome)
		if p.Next != nil {
			fate = "went on as " + p.Next.Name()
		}
		// One healthy run of a program stands for the rest.
		key := p.Name() + " " + fate
		telling := ranks[p] < rankOther || !shown[key] && size(p) > 1
		if p == root || telling && len(r.Processes) < maxProcesses {
			account := newProcess(p, outcome, fate, tl.Begin.Verb)
			account.addStopping(p, outcome, paths.Of(p))
			account.root, account.failed, shown[key] = p == root, ranks[p] <= rankFailed, true
			r.Processes = append(r.Processes, account)
			if p == root {
				r.outcome, r.stopping = account.Summary, account.Stopping
				r.Shutdown = account.Shutdown
			}
			continue
		}
		if p.Next != nil {
			continue
		}
		if _, ok := others[key]; !ok && len(r.Others) >= maxOthers {
			key = ""
		}
		if _, ok := others[key]; !ok {
			others[key] = len(r.Others)
			if key == "" {
				r.Others = append(r.Others, Others{Outcome: newOutcome(trace.Outcome{}), text: "others"})
			} else {
				r.Others = append(r.Others, Others{Name: p.Name(), Outcome: newOutcome(outcome), text: key})
			}
		}
		r.Others[others[key]].Count++
	}
}

// Account returns the account of any process, whether or not a report would give it one.
func Account(tl *timeline.Timeline, p *timeline.Process) Process {
	outcome := outcomeOf(tl, p)
	return newProcess(p, outcome, describe.Outcome(outcome), tl.Begin.Verb)
}

func newProcess(p *timeline.Process, outcome trace.Outcome, fate, verb string) Process {
	out := Process{PID: p.PID, Name: p.Name(), Command: list(p.Command), Outcome: newOutcome(outcome), Objects: []Object{}}
	out.Summary = fmt.Sprintf("%s (pid %d) ", p.Name(), p.PID)
	if verb == "snapshot" {
		out.Summary += "has " + describe.Count(len(p.Threads), "thread") + "."
	} else {
		first := p
		for first.Previous != nil {
			first = first.Previous
		}
		out.Summary += fate + " after " + describe.Duration(p.End-first.Start) + "."
	}
	if c := p.Final(); c != nil {
		out.Message, out.Capture = strings.TrimSpace(cmp.Or(c.Message, c.LastWords)), newCapture(p, c)
		if c.Reason == trace.CaptureSignal {
			out.Summary += crashSite(p, c)
		}
	}
	out.Teardown, out.OmittedEpisodes = newTeardown(p)

	// Objects with something wrong come before the latest of the others.
	objects := slices.Clone(p.Objects)
	if len(objects) > maxObjects {
		odd := func(o *timeline.Object) int {
			if o.Destroyed && len(o.Releases) <= len(o.Creations) {
				return 0
			}
			return 1
		}
		slices.SortStableFunc(objects, func(a, b *timeline.Object) int { return odd(a) - odd(b) })
		objects, out.OmittedObjects = objects[len(objects)-maxObjects:], len(objects)-maxObjects
	}
	slices.SortStableFunc(objects, func(a, b *timeline.Object) int { return cmp.Compare(a.Start, b.Start) })
	for _, o := range objects {
		out.Objects = append(out.Objects, newObject(p, o))
	}
	return out
}

// crashSite returns a sentence on where a thread raised the fatal signal, or "" if it came from outside.
func crashSite(p *timeline.Process, c *timeline.Capture) string {
	tc, name := c.Of(c.Thread), trace.SignalName(c.Signal)
	if tc == nil || !slices.Contains(crashSignals, name) {
		return ""
	}
	s := " T" + strings.TrimPrefix(describe.Thread(tc.Thread), "t")
	if tc.Thread.IsMain() {
		s = " The main thread"
	}
	switch {
	case c.Code > 0:
		s += " faulted"
	case name == "SIGABRT":
		s += " aborted"
	default:
		s += " took the signal"
	}
	// A crash handler that raises the signal again is not where the program went wrong.
	stack := tc.Stack
	if stack != nil && tc.Interrupted > 0 && tc.Interrupted < len(stack.Locations) {
		stack = &trace.Stack{Locations: stack.Locations[tc.Interrupted:]}
	}
	// After a call through a bad pointer, the innermost frame is that pointer.
	jumped := c.Code > 0 && stack != nil && len(stack.Locations) > 1 && stack.Locations[0] != nil &&
		stack.Locations[0].Module == nil && stack.Locations[0].Addr == c.Fault.Addr
	if jumped {
		stack = &trace.Stack{Locations: stack.Locations[1:]}
	}
	// After main has returned, the only frame of the program's may be its entry point.
	if l, caller := describe.Caller(stack); l != nil && caller.Function == "_start" {
		s += " in " + describe.Short(stack.Locations[0].Name())
	} else if site := describe.Site(stack); site != "" {
		s += " in " + site
	}
	if jumped {
		s += fmt.Sprintf(", on a call to address %#x", c.Fault.Addr)
	} else if c.Code > 0 && (name == "SIGSEGV" || name == "SIGBUS") {
		// The kernel gives no address for a general protection fault.
		const siKernel = 0x80
		switch {
		case c.Code == siKernel:
			s += ", on a malformed or misaligned address"
		case c.Fault.Variable != nil:
			s += fmt.Sprintf(", on address %#x in %s", c.Fault.Addr, describe.Short(describe.Data(c.Fault)))
		case c.Fault.Addr < 4096:
			s += fmt.Sprintf(", on a null pointer (address %#x)", c.Fault.Addr)
		default:
			s += fmt.Sprintf(", on address %#x", c.Fault.Addr)
		}
	}
	if n := len(p.Throws); n > 0 && name == "SIGABRT" && p.Throws[n-1].Thread == tc.Thread && p.Throws[n-1].Call == tc.Call {
		s += ", after " + cmp.Or(describe.Site(p.Throws[n-1].Stack), "it") + " threw " + cmp.Or(describe.Short(p.Throws[n-1].Type), "an exception")
	}
	return s + "."
}

func newObject(p *timeline.Process, o *timeline.Object) Object {
	out := Object{Runtime: o.Runtime, Type: o.Type, Number: o.Number, Destroyed: o.Destroyed,
		Creations: len(o.Creations), Releases: len(o.Releases), Threads: len(o.Threads), History: []Evidence{}}
	if o.Owner != nil {
		out.Owner = fmt.Sprintf("%s %d", o.Owner.Type, o.Owner.Number)
	}
	for _, t := range o.Threads {
		if t.Joined != nil && t.Fate == timeline.Finished && t.End <= o.End {
			out.Joined++
		}
	}
	add := func(uses []timeline.Use, verb string) {
		if len(uses) > maxHistory {
			uses = slices.Concat(uses[:1], uses[len(uses)-maxHistory+1:])
		}
		for _, use := range uses {
			e := Evidence{Time: use.Since, PID: p.PID, Thread: describe.Label(use.Thread), Text: verb}
			e.Stack, _ = newFrames(use.Stack, nil)
			if use.Thread != nil {
				e.TID = use.Thread.TID
			}
			if l, f := user(use.Stack, o.Module); l != nil {
				e.Text, e.File, e.Line = e.Text+" by "+describe.Short(f.Function), f.File, f.Line
			}
			if use.API != "" {
				e.Text += " with " + use.API
			}
			if use.Call != nil {
				e.Text += ", in " + describe.Kind(use.Call.Kind) + " " + describe.Short(use.Call.Function.Symbol())
			}
			if o.Destroyed && use.Time > o.End {
				e.Text += ", after it was destroyed"
			}
			out.History = append(out.History, e)
		}
	}
	add(o.Creations, "created")
	add(o.Releases, "released")
	slices.SortStableFunc(out.History, func(a, b Evidence) int { return cmp.Compare(a.Time, b.Time) })
	return out
}

// user returns the frame that called into a runtime's library, past the wrappers in the runtime's headers.
func user(s *trace.Stack, runtime *trace.Module) (*trace.Location, trace.Frame) {
	if s.Caller() == nil {
		return nil, trace.Frame{}
	}
	outside := &trace.Stack{Locations: slices.DeleteFunc(slices.Clone(s.Locations), func(l *trace.Location) bool {
		return l == nil || l.Background() || l.Module != nil && l.Module == runtime && !runtime.Main
	})}
	if outside.Caller() == nil {
		return describe.Caller(s)
	}
	for _, l := range outside.Locations {
		for _, f := range l.Frames {
			wrapper := strings.HasPrefix(path.Ext(f.File), ".h") || l.Interpreted && strings.Contains(f.File, "/onnxruntime/capi/")
			if f.File != "" && !wrapper && !describe.Standard(f.Function, f.File) {
				return l, f
			}
		}
	}
	return describe.Caller(outside)
}
