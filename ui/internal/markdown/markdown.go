// Package markdown writes a digest for a job's summary or a comment.
package markdown

import (
	"fmt"
	"io"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
)

// The page shows this much. JSON has everything.
const (
	maxFindings = 20
	maxFailures = 10
	maxItems    = 10
)

type page struct {
	blocks []string
	digest *digest.Digest
	root   checkout.Root
}

// Write writes the totals, then each finding and each failure that has none.
func Write(w io.Writer, d *digest.Digest, root checkout.Root) error {
	p := &page{digest: d, root: root}
	p.add("## ortrace: %s", d.Totals())
	if d.Many() {
		p.add("Read %s.", describe.Count(len(d.Read()), "trace"))
	} else if t := d.Traces[0]; len(t.Command) > 0 {
		p.add("%s: %s", command(t.Command), prose(t.Text))
	}
	for _, g := range d.Findings[:min(len(d.Findings), maxFindings)] {
		p.finding(g)
	}
	p.more(len(d.Findings)-maxFindings, "more finding")

	failures := 0
	var unreadable, unused []string
	for _, t := range d.Traces {
		if t.Summary == nil {
			unreadable = append(unreadable, prose(t.Error))
			continue
		}
		prefix := ""
		if d.Many() {
			prefix = code(t.Path) + ": "
		}
		for _, f := range t.Failures {
			failures++
			if failures <= maxFailures {
				p.failure(prefix, f)
			}
		}
	}
	p.more(failures-maxFailures, "more failure")
	p.list("### Not read", unreadable)
	if d.Suppressed+len(d.UnusedSuppressions) > 0 {
		p.add("### Suppressions")
		p.add("Suppressed %s.", describe.Count(d.Suppressed, "finding"))
	}
	for _, line := range d.UnusedSuppressions {
		unused = append(unused, code(line))
	}
	p.list("These lines matched nothing:", unused)
	for _, group := range d.Gaps() {
		var gaps []string
		for _, gap := range group.Gaps {
			gaps = append(gaps, prose(gap.Text))
		}
		p.list("### Gaps: "+strings.ToLower(group.Title), gaps)
	}
	_, err := io.WriteString(w, strings.Join(p.blocks, "\n\n")+"\n")
	return err
}

func (p *page) add(format string, args ...any) {
	p.blocks = append(p.blocks, fmt.Sprintf(format, args...))
}

func (p *page) more(n int, noun string) {
	if n > 0 {
		p.add("The JSON report lists %s.", describe.Count(n, noun))
	}
}

func (p *page) list(title string, items []string) {
	if len(items) > 0 {
		p.add("%s\n\n- %s", title, strings.Join(items[:min(len(items), maxItems)], "\n- "))
		p.more(len(items)-maxItems, "other")
	}
}

func command(args []string) string { return code(describe.Clip(describe.Command(args), 200)) }

func (p *page) finding(g *digest.Group) {
	p.add("### %s: %s (%s)", g.Severity, prose(g.Title), code(g.Class))
	facts := fmt.Sprintf("In pid %d, %s", g.PID, command(g.Command))
	if g.Count > 1 && !p.digest.Many() {
		facts += "; seen " + p.digest.Frequency(g)
	}
	if g.Confidence == "suspected" {
		facts += "; suspected from reading the code"
	}
	p.add("%s.", facts)
	p.add("%s", prose(g.Summary))
	var steps []string
	for i, e := range g.Evidence {
		step := fmt.Sprintf("%d. At %s, on %s: %s", i+1, describe.Time(e.Time), code(e.Thread), prose(e.Text))
		if at := p.root.Step(e); at.Inside && at.Line > 0 {
			step += " (" + code(fmt.Sprintf("%s:%d", at.File, at.Line)) + ")"
		} else if at.File != "" {
			step += " (" + code(describe.Source(at.File, at.Line)) + ")"
		}
		steps = append(steps, step)
	}
	if len(steps) > 0 {
		p.add("%s", strings.Join(steps, "\n"))
	}
	if g.Test != "" {
		p.add("**Test:** %s", prose(g.Test))
	}
	if g.Meanwhile != "" {
		p.add("**Meanwhile:** %s", prose(g.Meanwhile))
	}
	if g.Fix != "" {
		p.add("**Fix:** %s", prose(g.Fix))
	}
	if p.digest.Many() {
		var places []string
		for _, o := range g.Occurrences {
			places = append(places, fmt.Sprintf("%s: %s, in %s", code(o.Trace), describe.Count(o.Count, "time"), command(o.Command)))
		}
		p.list("Seen "+p.digest.Frequency(g)+":", places)
	}
	p.add("Learn more with %s. Suppress it with %s.", code("ortrace explain "+g.Class), code(g.Suppression))
}

func (p *page) failure(prefix string, f report.Failure) {
	p.add("### failure: %s%s", prefix, command(f.Command))
	p.add("%s", block(f.Text()))
}
