package digest

import (
	"io"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/suppress"
	"github.com/ortrace/ortrace/ui/text"
)

// The text shows this much. JSON has everything.
const (
	maxFindings = 50
	maxPlaces   = 10
)

// JSON writes the digest as one object.
func (d *Digest) JSON(w io.Writer) error { return text.WriteJSON(w, d) }

// Describe returns a bug as the text report gives it, and with many traces, how often and where it occurred.
func (d *Digest) Describe(g *Group, options report.Options) string {
	s := g.Text(options)
	if d.Many() {
		s += "\n  Seen " + d.Frequency(g) + ":\n"
		for _, place := range g.Places(maxPlaces) {
			s += text.Line("    "+place) + "\n"
		}
	}
	return s
}

// Text writes the digest of many traces for a person.
func (d *Digest) Text(w io.Writer, options report.Options) error {
	var b strings.Builder
	b.WriteString(describe.Count(len(d.Traces), "trace") + ": " + d.Totals() + ".")
	if d.Suppressed > 0 {
		b.WriteString(" Suppressed " + describe.Count(d.Suppressed, "finding") + ".")
	}
	b.WriteString("\n")
	for i, g := range d.Findings {
		if i == maxFindings {
			b.WriteString("\n... and " + describe.Count(len(d.Findings)-i, "more finding") + ", which the JSON report lists.\n")
			break
		}
		b.WriteString("\n" + d.Describe(g, options))
	}
	var failures, unreadable []string
	for _, t := range d.Traces {
		if t.Summary == nil {
			unreadable = append(unreadable, t.Error)
			continue
		}
		for _, f := range t.Failures {
			failures = append(failures, t.Path+": "+f.Summary)
		}
	}
	text.Section(&b, "Failed with no finding", failures)
	text.Section(&b, "Not read", unreadable)
	text.Section(&b, "Unused suppressions", d.UnusedSuppressions)
	for _, group := range d.Gaps() {
		var gaps []string
		for _, gap := range group.Gaps {
			gaps = append(gaps, gap.Text)
		}
		text.Section(&b, "Gaps: "+strings.ToLower(group.Title), gaps)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Suppressions returns a suppressions file that matches every finding and every crashed child.
func (d *Digest) Suppressions() string {
	var b strings.Builder
	written := map[string]bool{}
	add := func(comment, line string) {
		if !written[line] {
			written[line] = true
			b.WriteString(text.Line("# "+comment) + "\n" + line + "\n")
		}
	}
	for _, g := range d.Findings {
		add(g.Severity+" in "+g.Program()+": "+g.Title, g.Suppression)
	}
	for _, t := range d.Read() {
		for _, f := range t.Failures {
			if f.Kind == report.FailureCrash && !f.Root {
				add(f.Name+" was killed by "+f.Outcome.Signal, suppress.LineFor(suppress.Crash, f.Name))
			}
		}
	}
	return b.String()
}
