package report

import (
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

const (
	// A part of the critical path is listed if it has one share in leastShare of the whole.
	leastShare = 20
	// From a stop this long, even a brief report says what its critical path was.
	noticeable = 100 * time.Millisecond
	// maxCritical bounds the lines of a path, and maxChain the functions on one of them.
	maxCritical, maxChain = 24, 6
)

// Critical is one line of a critical path. Those that follow with a greater Depth are its parts.
type Critical struct {
	Depth    int           `json:"depth"`
	Duration time.Duration `json:"duration_ns"`
	PID      int           `json:"pid"`
	TID      int           `json:"tid"`
	// Text is a place or a wait, or else functions that call one another, as in "save > write".
	Text string `json:"text"`
	// File and Line are a position in the innermost of those functions that has one.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// States is set for a line that has no parts.
	States string `json:"states,omitempty"`
}

// criticalLines lists the parts of an account that matter.
func criticalLines(account *stopping.Part) []Critical {
	var lines []Critical
	var list func(parent *stopping.Part, depth int)
	list = func(parent *stopping.Part, depth int) {
		for _, part := range parent.Parts {
			if part.Duration() < account.Duration()/leastShare || len(lines) == maxCritical {
				return
			}
			words, source, last := chain(part)
			t, at := part.Step.Thread, len(lines)
			lines = append(lines, Critical{
				Depth: depth, Duration: part.Duration(), PID: t.Process.PID, TID: t.TID,
				Text: words, File: source.File, Line: source.Line,
			})
			list(last, depth+1)
			if len(lines) == at+1 {
				lines[at].States = describeStates(part.Times)
			}
		}
	}
	list(account, 0)
	return lines
}

// chain joins a function with those below it that have nearly all of its time, and returns the last of them.
func chain(first *stopping.Part) (words string, source trace.Frame, last *stopping.Part) {
	last, source = first, first.Source
	names := []string{first.Text}
	for first.Code && len(last.Parts) > 0 && last.Parts[0].Duration() >= first.Duration()-first.Duration()/leastShare {
		last = last.Parts[0]
		names = append(names, last.Text)
		if last.Source.File != "" {
			source = last.Source
		}
	}
	if len(names) > maxChain {
		names = slices.Replace(names, 1, len(names)-maxChain+2, "...")
	}
	return strings.Join(names, " > "), source, last
}

// addStopping says how long a process took to stop, and why.
func (out *Process) addStopping(p *timeline.Process, outcome trace.Outcome, path []stopping.Step) {
	account := stopping.Account(path)
	out.Shutdown = p.Stopping()
	// A program may end its shutdown by dying of the signal that began it.
	if outcome.Kind == trace.OutcomeExit || p.Stop != nil && outcome.Signal == p.Stop.Number {
		out.Stopping = describeStopping(p, account)
	}
	if out.Shutdown >= stopping.Slow && !stopping.Crashed(p.Final()) {
		out.CriticalPath, out.CriticalSummary = criticalLines(account), account.Sentence()
	}
}

func (p *printer) criticalSummary(process Process) {
	if process.CriticalSummary != "" && process.Shutdown >= noticeable && !process.failed {
		p.prose(0, 2, span{text: "Critical path: "}, span{text: process.CriticalSummary})
	}
}

func (p *printer) criticalPath(process Process) {
	if len(process.CriticalPath) == 0 {
		return
	}
	p.heading("Critical path of " + describe.Duration(process.Shutdown))
	var rows [][]span
	for _, c := range process.CriticalPath {
		words := strings.Repeat("  ", c.Depth) + c.Text
		notes := strings.TrimSpace(describe.Source(c.File, c.Line) + parenthesis(c.States))
		rows = append(rows, []span{{text: describe.Duration(c.Duration)}, {text: words}, {dim, notes}})
	}
	p.table(2, []column{{limit: 12, right: true}, {limit: 76}, {}}, rows)
}
