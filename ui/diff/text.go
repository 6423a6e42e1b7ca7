package diff

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
)

// JSON writes the comparison as one object.
func (d *Diff) JSON(w io.Writer) error { return text.WriteJSON(w, d) }

// Text writes the comparison for a person.
func (d *Diff) Text(w io.Writer) error {
	var body strings.Builder
	text.Section(&body, "Findings only in the bad trace", titles(d.Findings.Bad))
	text.Section(&body, "Findings only in the good trace", titles(d.Findings.Good))
	text.Section(&body, "Programs only in the bad trace", d.Others.Bad)
	text.Section(&body, "Programs only in the good trace", d.Others.Good)
	for _, p := range d.Programs {
		p.write(&body, len(d.Programs) > 1)
	}
	if body.Len() == 0 {
		body.WriteString("\nNo change in findings, order, threads at exit or times.\n")
	}
	_, err := fmt.Fprintf(w, "good: %s\nbad:  %s\n%s",
		ending(d.Outcome.Good, d.Shutdown.Good, d.Gaps.Good), ending(d.Outcome.Bad, d.Shutdown.Bad, d.Gaps.Bad), &body)
	return err
}

func ending(outcome string, shutdown time.Duration, gaps int) string {
	if shutdown > 0 {
		outcome += ", after stopping for " + describe.Duration(shutdown)
	}
	if gaps > 0 {
		outcome += "; the trace has " + describe.Count(gaps, "gap")
	}
	return outcome
}

func titles(findings []report.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s: %s [%s]", f.Severity, f.Title, f.Class))
	}
	return lines
}

func (p *Program) write(b *strings.Builder, named bool) {
	var moved, threads, times []string
	for _, m := range p.Moved {
		if m.Before != "" {
			moved = append(moved, m.Step+" now comes before "+m.Before)
		} else {
			moved = append(moved, m.Step+" now comes after "+m.After)
		}
	}
	for _, c := range p.Threads {
		threads = append(threads, fmt.Sprintf("%d -> %d  %s", c.Good, c.Bad, c.Name))
	}
	for _, c := range p.Times {
		// Smaller changes come with every run.
		if (c.Bad - c.Good).Abs() > max(time.Millisecond, c.Good/5) {
			times = append(times, fmt.Sprintf("%8s -> %-8s  %s", describe.Duration(c.Good), describe.Duration(c.Bad), c.Name))
		}
	}
	of := ""
	if named {
		of = " (" + p.Name + ")"
	}
	text.Section(b, "Order"+of, moved)
	text.Section(b, "Only in the bad trace"+of, p.Steps.Bad)
	text.Section(b, "Only in the good trace"+of, p.Steps.Good)
	text.Section(b, "Threads alive at exit"+of, threads)
	text.Section(b, "Time"+of, times)
}
