// Package digest brings the reports on any number of traces together, with their findings
// grouped by fingerprint. Every format for CI is written from one. It is internal to ortrace.
//
// Strings in a [Digest] are as the traced programs gave them. Each format escapes them.
package digest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/report"
)

// Digest is what "ortrace report --format json" prints for many traces.
// Its JSON fields may be added to, but never renamed or removed.
type Digest struct {
	Version int      `json:"version"`
	Traces  []*Trace `json:"traces"`
	// Findings has the worst first, and among equals those in the most traces.
	Findings           []*Group `json:"findings"`
	Suppressed         int      `json:"suppressed"`
	UnusedSuppressions []string `json:"unused_suppressions,omitempty"`
}

// Trace is one file. Either Error or Summary is set.
type Trace struct {
	Path  string `json:"path"`
	Error string `json:"error,omitempty"`
	*Summary
}

// Summary is what a digest keeps of a report.
type Summary struct {
	Command    []string         `json:"command"`
	Backend    string           `json:"backend"`
	Duration   time.Duration    `json:"duration_ns"`
	Shutdown   time.Duration    `json:"shutdown_ns"`
	Outcome    report.Outcome   `json:"outcome"`
	Counts     report.Counts    `json:"counts"`
	Gaps       []report.Gap     `json:"gaps"`
	Suppressed int              `json:"suppressed"`
	Failures   []report.Failure `json:"failures"`
	// Text says how the root command ended.
	Text string `json:"summary"`
}

// Group is one bug. Count is its total, and the other fields describe the first of its worst occurrences.
type Group struct {
	report.Finding
	Occurrences []Occurrence `json:"occurrences"`
}

// Occurrence is a bug's share of one trace.
type Occurrence struct {
	Trace    string   `json:"trace"`
	Count    int      `json:"count"`
	Severity string   `json:"severity"`
	PID      int      `json:"pid"`
	Command  []string `json:"command"`
}

// New returns a digest of no traces.
func New() *Digest { return &Digest{Version: 1, Traces: []*Trace{}, Findings: []*Group{}} }

// Of returns the digest of one report.
func Of(path string, r *report.Report) *Digest {
	d := New()
	d.Add(path, r)
	return d
}

func rank(severity string) int { return slices.Index([]string{"error", "warning", "note"}, severity) }

// Add takes in the report on a trace. The last report has the final word on which suppressions are unused.
func (d *Digest) Add(path string, r *report.Report) {
	d.Traces = append(d.Traces, &Trace{Path: path, Summary: &Summary{
		Command: r.Command, Backend: r.Backend, Duration: r.Duration, Shutdown: r.Shutdown, Outcome: r.Outcome,
		Counts: r.Counts, Gaps: r.Gaps, Suppressed: r.Suppressed, Failures: r.Failures, Text: r.Ending(),
	}})
	d.Suppressed, d.UnusedSuppressions = d.Suppressed+r.Suppressed, r.UnusedSuppressions
	groups := map[string]*Group{}
	for _, g := range d.Findings {
		groups[g.Class+g.Fingerprint] = g
	}
	for _, f := range r.Findings {
		g := groups[f.Class+f.Fingerprint]
		if g == nil {
			g = &Group{Finding: f}
			d.Findings, g.Count = append(d.Findings, g), 0
		}
		total := g.Count + f.Count
		if rank(f.Severity) < rank(g.Severity) {
			g.Finding = f
		}
		g.Count, g.Occurrences = total, append(g.Occurrences, Occurrence{path, f.Count, f.Severity, f.PID, f.Command})
	}
	slices.SortStableFunc(d.Findings, func(a, b *Group) int {
		return cmp.Or(rank(a.Severity)-rank(b.Severity), len(b.Occurrences)-len(a.Occurrences))
	})
}

// AddUnreadable notes a trace that could not be read. The error is expected to name it.
func (d *Digest) AddUnreadable(path string, err error) {
	d.Traces = append(d.Traces, &Trace{Path: path, Error: err.Error()})
}

// Many reports whether a format has to say which trace it speaks of. The account
// of a single trace leaves its path out, and so is the same wherever the file is.
func (d *Digest) Many() bool { return len(d.Traces) != 1 || d.Traces[0].Summary == nil }

// Read returns the traces that could be read.
func (d *Digest) Read() []*Trace {
	return slices.DeleteFunc(slices.Clone(d.Traces), func(t *Trace) bool { return t.Summary == nil })
}

// Totals counts what the digest holds, as in "1 error and 2 notes" or "no findings".
func (d *Digest) Totals() string {
	counts := map[string]int{}
	for _, g := range d.Findings {
		counts[g.Severity]++
	}
	for _, t := range d.Read() {
		counts["failure"] += len(t.Failures)
	}
	counts["unreadable trace"] = len(d.Traces) - len(d.Read())
	var parts []string
	for _, noun := range []string{"error", "failure", "warning", "note", "unreadable trace"} {
		if counts[noun] > 0 {
			parts = append(parts, describe.Count(counts[noun], noun))
		}
	}
	return cmp.Or(describe.List(parts, len(parts), len(parts)), "no findings")
}

// Frequency says how often a bug occurred, as in "5 times in 2 of 7 traces".
func (d *Digest) Frequency(g *Group) string {
	if !d.Many() {
		return describe.Count(g.Count, "time")
	}
	return fmt.Sprintf("%s in %s of %s", describe.Count(g.Count, "time"), describe.Number(len(g.Occurrences)), describe.Count(len(d.Read()), "trace"))
}

// Places says where a bug occurred, one line for each trace. Beyond limit it counts the rest.
func (g *Group) Places(limit int) []string {
	var lines []string
	for _, o := range g.Occurrences[:min(len(g.Occurrences), limit)] {
		lines = append(lines, fmt.Sprintf("%s: %s, in %s (pid %d)", o.Trace, describe.Count(o.Count, "time"), describe.Clip(describe.Command(o.Command), 120), o.PID))
	}
	if rest := len(g.Occurrences) - limit; rest > 0 {
		lines = append(lines, "and "+describe.Count(rest, "more trace"))
	}
	return lines
}

// Alarming reports whether there is an error, a warning or a failure.
func (d *Digest) Alarming() bool {
	return slices.ContainsFunc(d.Findings, func(g *Group) bool { return g.Severity != "note" }) ||
		slices.ContainsFunc(d.Read(), func(t *Trace) bool { return len(t.Failures) > 0 })
}

// Gaps returns the gaps of all traces by kind. With many traces, each text starts with its trace's path.
func (d *Digest) Gaps() []report.GapGroup {
	var gaps []report.Gap
	for _, t := range d.Read() {
		for _, gap := range t.Gaps {
			if d.Many() {
				gap.Text = t.Path + ": " + gap.Text
			}
			gaps = append(gaps, gap)
		}
	}
	return report.GroupGaps(gaps)
}
