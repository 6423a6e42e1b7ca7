package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/text"
)

// Options shape the text report.
type Options struct {
	// Color adds terminal colours.
	Color bool
	// Brief is for the end of a recording. It leaves out the account of teardown and the
	// details of notes, and shows stacks only for a snapshot and for a process that failed.
	Brief bool
}

// limits are how many of each thing a text shows.
type limits struct{ findings, remarks, processes, stacks, frames int }

var (
	briefLimits = limits{findings: 5, remarks: 4, processes: 3, stacks: 6, frames: 20}
	fullLimits  = limits{findings: 50, remarks: maxNotes, processes: maxProcesses + 1, stacks: maxStacks, frames: maxFrames}
)

type printer struct {
	page
	*Report
	limits limits
	brief  bool
	// led has the children whose crashes open the report.
	led []int
}

// Text writes the report for a person, the verdict first.
func (r *Report) Text(w io.Writer, options Options) error {
	p := &printer{page: page{color: options.Color}, Report: r, limits: fullLimits, brief: options.Brief && r.Verb != "snapshot"}
	if p.brief {
		p.limits = briefLimits
	}
	// A crash that no finding explains is the verdict itself.
	unexplained := !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == "error" }) &&
		slices.ContainsFunc(r.Processes, func(process Process) bool { return process.root && process.failed })
	// So is the end of a run in which nothing went wrong.
	clean := !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity != "note" }) &&
		!slices.ContainsFunc(r.Failures, Failure.isOfChild)
	if unexplained || clean {
		p.outcome()
	}
	p.crashedChildren()
	p.findings(r.Counts.Processes > 1)
	if len(p.Findings) > 0 {
		p.paragraph()
	}
	if !unexplained && !clean {
		p.outcome()
	}
	if p.observedAside() {
		p.prose(0, 2, span{yellow, "Observed: "}, span{text: p.Prove.Account})
	}
	p.totals()

	shown := 0
	for _, process := range r.Processes {
		// A child that crashes without a finding, as a death test does, gets a line and no more.
		wanted := process.failed && (process.root || process.Outcome.Kind != "signal" || p.hasError(process.PID))
		if shown < p.limits.processes && (!p.brief || wanted) {
			p.process(process)
			shown++
		}
	}
	if len(r.Others) > 0 && !p.brief {
		p.heading("Other processes")
		var rows [][]span
		for _, o := range r.Others {
			rows = append(rows, []span{{text: describe.Number(o.Count)}, {text: o.text}})
		}
		p.table(2, []column{{limit: 12, right: true}, {}}, rows)
	}
	p.builds()
	p.gaps()
	p.suggestProve()
	_, err := io.WriteString(w, p.String())
	return err
}

// Text returns the finding as a full report gives it, with its process.
func (f Finding) Text(options Options) string {
	p := &printer{page: page{color: options.Color}, Report: &Report{Findings: []Finding{f}}, limits: fullLimits}
	p.findings(true)
	return p.String()
}

func (r *Report) hasError(pid int) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.PID == pid && f.Severity == "error" })
}

func (p *printer) heading(title string) {
	p.paragraph()
	p.line(0, span{bold, title})
}

func (p *printer) findings(withProcess bool) {
	styles := map[string]style{"error": red, "warning": yellow, "note": cyan}
	shown := p.Findings[:min(len(p.Findings), p.limits.findings)]
	for i, f := range shown {
		var marks []string
		if f.Confidence == "suspected" {
			marks = append(marks, f.Confidence)
		}
		if f.Count > 1 {
			marks = append(marks, describe.Count(f.Count, "time"))
		}
		short := p.brief && f.Severity == "note"
		if !short || i > 0 && shown[i-1].Severity != "note" {
			p.paragraph()
		}
		p.line(0, span{styles[f.Severity], f.Severity + ":"}, span{bold, " " + f.Title}, span{text: " [" + f.Class + "]"},
			span{dim, parenthesis(strings.Join(marks, ", "))})
		if short {
			continue
		}
		p.paragraph()
		if withProcess {
			p.line(2, span{text: fmt.Sprintf("In pid %d: %s", f.PID, describe.Clip(describe.Command(f.Command), 2*width))})
		}
		if f.Test != "" {
			p.prose(2, 0, span{bold, "Test: "}, span{text: f.Test})
		}
		p.prose(2, 0, span{}, span{text: f.Summary})
		p.paragraph()
		p.evidence(4, f.Evidence)
		p.paragraph()
		if f.Meanwhile != "" {
			p.prose(2, 0, span{bold, "Meanwhile: "}, span{text: f.Meanwhile})
		}
		if f.Fix != "" {
			p.prose(2, 0, span{green, "Fix: "}, span{text: f.Fix})
		}
	}
	if rest := len(p.Findings) - len(shown); rest > 0 {
		p.paragraph()
		p.line(0, span{text: "... and " + describe.Count(rest, "more finding") + ", which the JSON report lists."})
	}
}

func (p *printer) evidence(indent int, steps []Evidence) {
	var rows [][]span
	for _, e := range steps {
		rows = append(rows, []span{{dim, describe.Time(e.Time)}, {bold, describe.Clip(e.Thread, 24)}, {text: e.Text}, {dim, describe.Source(e.File, e.Line)}})
	}
	p.table(indent, []column{{limit: 16, right: true}, {limit: 24}, {limit: 76, wrap: true}, {}}, rows)
}

func (p *printer) outcome() {
	label := span{}
	for _, process := range p.Processes {
		if !process.root {
			continue
		}
		if process.failed && !p.hasError(process.PID) {
			label = (span{red, "crash: "})
			if process.Outcome.Kind == "timeout" {
				label.text = "timeout: "
			} else if !slices.Contains(crashSignals, process.Outcome.Signal) {
				label = span{}
			}
		}
		defer p.criticalSummary(process)
		defer p.message(process)
	}
	verdict := ""
	switch {
	case p.Suppressed > 0:
	case label.text != "" && p.observedAside():
		verdict = " The cause is not in teardown."
	case label.text != "":
		verdict = " " + noCause
	case len(p.Findings) == 0 && !slices.ContainsFunc(p.Failures, Failure.isOfChild):
		verdict = " No findings."
	}
	if p.stopping == "" {
		p.prose(0, 2, label, span{text: p.Report.outcome + verdict})
		return
	}
	// This line is not wrapped, so that "head -1" gives all of it.
	p.line(0, span{text: p.Report.outcome + verdict + " " + p.stopping})
}

// noCause follows a crash or a hang, where "No findings" would read as a clean bill of health.
const noCause = "ortrace did not find the cause."

func (f Failure) isOfChild() bool { return !f.Root }

// crashedChildren says what happened to the first few children that crashed with no finding.
func (p *printer) crashedChildren() {
	for _, f := range p.Failures {
		if f.isOfChild() && f.Kind == FailureCrash && len(p.led) < p.limits.processes {
			p.prose(0, 2, span{red, "crash: "}, span{text: f.Summary + " " + noCause})
			p.message(Process{Message: f.message})
			p.led = append(p.led, f.PID)
		}
	}
}

func (p *printer) message(process Process) {
	const longest = 10
	lines := strings.FieldsFunc(process.Message, func(r rune) bool { return r == '\n' })
	for _, line := range lines[:min(len(lines), longest)] {
		p.prose(2, 2, span{dim, "> "}, span{text: line})
	}
}

func (p *printer) totals() {
	c := p.Counts
	var parts []string
	for _, part := range []struct {
		n    int
		noun string
	}{
		{c.Threads, "thread"}, {c.KeyDestructors, "key destructor"}, {c.TLSDestructors, "thread_local destructor"}, {c.ExitHandlers, "exit handler"},
	} {
		if part.n > 0 || part.noun == "thread" {
			parts = append(parts, describe.Count(part.n, part.noun))
		}
	}
	if c.Processes > 1 {
		parts = slices.Insert(parts, 0, describe.Count(c.Processes, "process"))
	}
	s := "Traced " + describe.List(parts, len(parts), len(parts))
	if p.Backend != "" {
		s += " with " + p.Backend
	}
	s += "."
	if p.Verb == "snapshot" {
		s = ""
	}
	if c.LostEvents > 0 {
		s += " Lost " + describe.Count(c.LostEvents, "event") + "."
	}
	if p.Suppressed > 0 {
		s += " Suppressed " + describe.Count(p.Suppressed, "finding") + "."
	}
	if s != "" {
		p.prose(0, 2, span{}, span{text: s})
	}

	if p.brief {
		var names []string
		crashes := 0
		for _, process := range p.Processes {
			mentioned := process.root || p.hasError(process.PID) || slices.Contains(p.led, process.PID)
			if !mentioned && process.failed && process.Outcome.Kind == "signal" {
				names, crashes = append(names, fmt.Sprintf("%s (pid %d, %s)", process.Name, process.PID, process.Outcome.Signal)), crashes+1
			}
		}
		for _, o := range p.Others {
			if slices.Contains(crashSignals, o.Outcome.Signal) {
				crashes += o.Count
			}
		}
		if len(names) > 0 {
			p.prose(0, 2, span{}, span{text: "Also killed by a signal: " + describe.List(names, crashes, 3) + "."})
		}
	}
	unused := p.UnusedSuppressions
	for _, line := range unused[:min(len(unused), p.limits.remarks)] {
		p.line(0, span{dim, "Unused suppression: "}, span{text: line})
	}
	if rest := len(unused) - p.limits.remarks; rest > 0 {
		p.line(0, span{dim, "... and " + describe.Count(rest, "more unused line") + ", which the JSON report lists."})
	}
	notes := slices.DeleteFunc(slices.Clone(p.Notes), func(n Note) bool { return n.routine && p.brief })
	if p.BackendReason != "" && (!p.brief || p.Backend == "ptrace") {
		notes = slices.Insert(notes, 0, Note{Text: p.Backend + parenthesis(p.BackendReason)})
	}
	for _, note := range notes[:min(len(notes), p.limits.remarks)] {
		p.prose(0, 2, span{dim, "Recording: "}, span{dim, note.Text})
	}
}

func (p *printer) process(process Process) {
	// An exit that leaves no other thread behind has no stack worth reading.
	c := process.Capture
	stacks := c != nil && len(c.Stacks) > 0 && (c.Reason != "exit" || c.Threads > 1)
	hasBody := stacks || !p.brief && len(process.Teardown)+len(process.Objects) > 0
	if !process.root || hasBody && p.Counts.Processes > 1 {
		p.heading(fmt.Sprintf("== pid %d: %s", process.PID, describe.Clip(cmp.Or(describe.Command(process.Command), process.Name), width)))
	}
	if !process.root {
		p.prose(0, 2, span{}, span{text: process.Summary + " " + process.Stopping})
		p.message(process)
		p.criticalSummary(process)
	}
	if !p.brief {
		p.criticalPath(process)
		p.teardown(process)
		p.objects(process)
	}
	if stacks {
		p.stacks(process)
	}
}

func (p *printer) teardown(process Process) {
	if len(process.Teardown) > 0 {
		p.heading("Teardown")
	}
	clock := 0
	for _, e := range process.Teardown {
		clock = max(clock, length(describe.Time(e.Time+e.Duration)))
	}
	for i, e := range process.Teardown {
		if i > 0 {
			p.paragraph()
		}
		head := e.Text + ", and teardown took " + describe.Duration(e.Duration)
		switch {
		case e.TID == 0:
			head = e.Text
		case e.Kind == "shutdown" && e.Finished:
			head = e.Text + ", and shutdown took " + describe.Duration(e.Duration)
		case e.Kind == "shutdown-call" && !e.Finished:
			head = e.Text + ", which never returned"
		case e.Kind == "shutdown-call":
			head = e.Text + ", which took " + describe.Duration(e.Duration)
		case e.Kind == "shutdown":
			head = e.Text + ", and " + describe.Duration(e.Duration) + " later exit had not been called"
		case !e.Finished:
			head = e.Text + ", and teardown never finished"
		case e.Kind == "dlclose":
			head = e.Text + " and took " + describe.Duration(e.Duration)
		}
		if e.Count > 1 && e.TID != 0 {
			head += fmt.Sprintf(" (the slowest of %s alike, which took %s in all)", describe.Number(e.Count), describe.Duration(e.Total))
		}
		for i, line := range text.Wrap(text.Safe(head), width-clock-4) {
			if i == 0 {
				p.line(2, span{dim, fmt.Sprintf("%*s", clock, describe.Time(e.Time))}, span{text: "  " + line})
			} else {
				p.line(clock+4, span{text: line})
			}
		}
		var rows [][]span
		for _, c := range e.Calls {
			row := []span{{text: describe.Duration(c.Duration)}, {text: strings.Repeat("  ", c.Depth) + c.Text}, {dim, ""}, {yellow, c.States}}
			if f := c.Function; f != nil && !strings.HasPrefix(f.Function, f.Module+"+") {
				row[2].text = f.Module
				if f.File != "" && !describe.Standard("", f.File) {
					row[2].text = describe.Source(f.File, f.Line)
				}
			}
			if c.System {
				row[0].style, row[1].style = dim, dim
			}
			if !c.Finished {
				row[3] = span{red, "never returned" + parenthesis(c.States)}
			}
			rows = append(rows, row)
		}
		p.table(clock+6, []column{{limit: 10, right: true}, {limit: 68, wrap: true}, {limit: 28}, {}}, rows)
		if len(e.Meanwhile) > 0 {
			p.prose(clock+4, 2, span{dim, "Meanwhile: "}, span{text: strings.Join(e.Meanwhile, "; ") + "."})
		}
	}
	if process.OmittedEpisodes > 0 {
		p.paragraph()
		p.line(2, span{dim, "... and " + describe.Number(process.OmittedEpisodes) + " more, which ortrace ui shows."})
	}
}

func (p *printer) objects(process Process) {
	if len(process.Objects) > 0 {
		p.heading("Runtime objects")
	}
	for _, o := range process.Objects {
		facts := []string{"destroyed"}
		if !o.Destroyed {
			facts[0] = "still alive at the end"
		}
		if o.Creations > 1 || o.Releases > o.Creations {
			facts = append(facts, "created "+describe.Count(o.Creations, "time")+" and released "+describe.Count(o.Releases, "time"))
		}
		if o.Threads > 0 {
			facts = append(facts, "owned "+describe.Count(o.Threads, "thread")+", "+describe.Number(o.Joined)+" joined")
		}
		name := fmt.Sprintf("%s %s %d", o.Runtime, o.Type, o.Number)
		if o.Owner != "" {
			name += " of " + o.Owner
		}
		p.line(2, span{bold, name}, span{text: ": " + strings.Join(facts, "; ")})
		p.evidence(4, o.History)
	}
	if process.OmittedObjects > 0 {
		p.line(2, span{dim, "... and " + describe.Count(process.OmittedObjects, "more object") + "."})
	}
}

func (p *printer) stacks(process Process) {
	c := process.Capture
	when := map[string]string{"exit": " at exit", "signal": " at the fatal signal", "timeout": " at the time-out", "interrupt": " when ortrace was interrupted"}
	p.heading("Stacks" + when[c.Reason])
	rest := c.Threads
	for i, s := range c.Stacks[:min(len(c.Stacks), p.limits.stacks)] {
		rest -= s.Count
		if i > 0 {
			p.paragraph()
		}
		p.stackHeading(s, c.Reason, process.Outcome.Signal)
		if !s.Cause || c.Reason != "exit" {
			p.frames(s)
		}
	}
	if rest > 0 {
		p.paragraph()
		p.line(2, span{dim, "... and " + describe.Count(rest, "more thread") + "."})
	}
	if c.Missed > 0 {
		p.paragraph()
		p.line(2, span{yellow, "Alive but not captured: " + describe.Count(c.Missed, "thread") + "."})
	}
}

func (p *printer) stackHeading(s Stack, reason, signal string) {
	first := s.Threads[0]
	name, details := first.label, "tid "+strconv.Itoa(first.TID)
	if s.Count > 1 {
		var labels []string
		for _, t := range s.Threads {
			labels = append(labels, strings.TrimPrefix(t.label, "thread "))
		}
		name, details = describe.Count(s.Count, "thread"), describe.List(labels, s.Count, 4)
	} else if first.Routine != "" {
		details = first.Routine + ", " + details
	}
	doing := s.State
	switch {
	case s.Cause && reason == "exit":
		doing = "ended the process"
	case s.Cause && slices.Contains(crashSignals, signal):
		doing = "took " + signal
	case s.Wait != "":
		doing += ", " + s.Wait
	}
	if s.Destructor != "" {
		doing += ", in " + s.Destructor
	}
	p.prose(2, 4, span{bold, name}, span{text: parenthesis(details+"; phase "+s.Phase) + ": " + doing})
}

// telling reports whether a frame is worth its line even in a brief report.
func telling(f Frame) bool { return !f.System || f.Signal || f.Repeats > 0 }

func (p *printer) frames(s Stack) {
	frames := s.Frames
	// Every stack starts in the same few frames of the runtime.
	if n := len(frames); s.Complete && n > 2 && frames[n-2].System && strings.HasPrefix(frames[n-1].Function, frames[n-1].Module+"+") {
		frames = frames[:n-1] // This is _start, in a stripped program.
	}
	if own := func(f Frame) bool { return !f.System && !describe.Standard(f.Function, f.File) }; s.Complete && slices.ContainsFunc(frames, own) {
		for !own(frames[len(frames)-1]) {
			frames = frames[:len(frames)-1]
		}
	}
	var rows [][]span
	whole := true
	for i := 0; i < len(frames); i++ {
		f := frames[i]
		if len(rows) >= p.limits.frames {
			rows, whole = append(rows, []span{{}, {dim, "... " + describe.Count(len(frames)-i, "more frame")}}), false
			break
		}
		// Of a long way through the system's libraries, only the two ends say much.
		if n := slices.IndexFunc(frames[i:], telling) - 1; p.brief && n > 2 && i > 0 && !telling(frames[i-1]) {
			rows, i = append(rows, []span{{}, {dim, "... " + describe.Count(n, "system frame")}}), i+n-1
			continue
		}
		name, place := span{text: describe.Short(f.Function)}, []string{describe.Source(f.File, f.Line), f.Module}
		if f.Signal {
			name.style, place[1] = yellow, ""
		} else if f.System || describe.Standard(f.Function, f.File) {
			name.style = dim
		}
		if f.Inlined {
			place[1] = "inlined"
		} else if f.Interpreted {
			place[1] = "Python"
		} else if strings.HasPrefix(f.Function, f.Module+"+") {
			place[1] = ""
		}
		if place[0] != "" {
			place[1] = parenthesis(place[1])
		}
		var marks []string
		if f.Unloaded {
			marks = append(marks, "unloaded")
		}
		if f.Guessed {
			marks = append(marks, "guessed")
		}
		rows = append(rows, []span{{dim, "#" + strconv.Itoa(i)}, name, {dim, place[0] + place[1]}, {yellow, strings.Join(marks, ", ")}})
		if f.Repeats > 0 {
			rows = append(rows, []span{{}, {yellow, "... the last " + strings.TrimPrefix(describe.Count(f.Cycle, "frame"), "1 ") + ", " + describe.Count(f.Repeats, "more time")}})
		}
	}
	if len(frames) == 0 {
		rows = append(rows, []span{{}, {dim, "(no stack was captured)"}})
	} else if !s.Complete && whole {
		rows = append(rows, []span{{}, {dim, "(stack cut short)"}})
	}
	p.table(4, []column{{limit: 4}, {limit: 64}, {limit: 48}, {}}, rows)
}
