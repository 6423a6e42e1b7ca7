// Package junit writes a digest as JUnit XML.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
)

type totals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type document struct {
	XMLName xml.Name `xml:"testsuites"`
	totals
	Suite suite `xml:"testsuite"`
}

type suite struct {
	totals
	Properties []property `xml:"properties>property"`
	Cases      []testCase `xml:"testcase"`
	Output     string     `xml:"system-out,omitempty"`
}

type property struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type testCase struct {
	Class   string   `xml:"classname,attr"`
	Name    string   `xml:"name,attr"`
	File    string   `xml:"file,attr,omitempty"`
	Line    int      `xml:"line,attr,omitempty"`
	Failure *problem `xml:"failure"`
	Error   *problem `xml:"error"`
	Output  string   `xml:"system-out,omitempty"`
}

type problem struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Write writes one suite. An error, a warning and a failure with no finding are failed
// cases. A note passes, and so does a trace with none of those. An unreadable trace is an error.
func Write(w io.Writer, d *digest.Digest, root checkout.Root) error {
	s := suite{Properties: []property{{"suppressed", strconv.Itoa(d.Suppressed)}}}
	for _, line := range d.UnusedSuppressions {
		s.Properties = append(s.Properties, property{"unused-suppression", text.Line(line)})
	}
	alarmed := map[string]bool{}
	for _, g := range d.Findings {
		s.Cases = append(s.Cases, findingCase(d, g, root))
		for _, o := range g.Occurrences {
			alarmed[o.Trace] = alarmed[o.Trace] || o.Severity != "note"
		}
	}
	seconds := 0.0
	for _, t := range d.Traces {
		if t.Summary == nil {
			message := text.Line(t.Error)
			s.Cases = append(s.Cases, testCase{Class: "ortrace.trace", Name: text.Line(t.Path), Error: &problem{"unreadable", message, message}})
			continue
		}
		prefix := ""
		seconds += t.Duration.Seconds()
		if d.Many() {
			prefix = t.Path + ": "
		}
		for _, f := range t.Failures {
			c := testCase{Class: "ortrace." + f.Kind, Name: commandName(prefix, f.Command), Failure: &problem{f.Kind, text.Line(f.Summary), f.Text()}}
			s.Cases = append(s.Cases, c.at(root.Stack(f.Stack)))
		}
		if len(t.Failures) == 0 && !alarmed[t.Path] {
			s.Cases = append(s.Cases, testCase{Class: "ortrace.trace", Name: commandName(prefix, t.Command), Output: text.Line(t.Text)})
		}
		for _, gap := range t.Gaps {
			s.Output += text.Line(prefix+"Gap: "+gap.Text) + "\n"
		}
	}
	s.Name, s.Tests, s.Time = "ortrace", len(s.Cases), fmt.Sprintf("%.3f", seconds)
	seen := map[string]int{}
	for i, c := range s.Cases {
		if c.Failure != nil {
			s.Failures++
		} else if c.Error != nil {
			s.Errors++
		}
		// GitLab keeps only one of the cases that share a name.
		seen[c.Class+c.Name]++
		if seen[c.Class+c.Name] > 1 {
			s.Cases[i].Name += fmt.Sprintf(" (%d)", seen[c.Class+c.Name])
		}
	}
	body, err := xml.MarshalIndent(document{totals: s.totals, Suite: s}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, body)
	return err
}

func commandName(prefix string, command []string) string {
	return text.Line(prefix + describe.Clip(describe.Command(command), 200))
}

// findingCase gives a bug a name without pids or times, by which a CI system follows it from run to run.
func findingCase(d *digest.Digest, g *digest.Group, root checkout.Root) testCase {
	name := strings.TrimSpace(fmt.Sprintf("%s: %s [%s]", g.Program(), g.Title, g.Fingerprint))
	c := testCase{Class: "ortrace." + g.Class, Name: text.Line(name)}
	if body := d.Describe(g, report.Options{}); g.Severity == "note" {
		c.Output = body
	} else {
		c.Failure = &problem{g.Severity, text.Line(g.Summary), body}
	}
	return c.at(root.Finding(g.Finding))
}

func (c testCase) at(p checkout.Position) testCase {
	if p.Inside {
		c.File, c.Line = text.Line(p.File), p.Line
	}
	return c
}
