// Package sarif writes a digest as a SARIF 2.1.0 log.
package sarif

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
)

const (
	schema   = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	language = "en-US"
	home     = "https://github.com/ortrace/ortrace"
)

// Write writes one run, with a rule for every class and a result for every bug. What is
// not a finding, such as a gap, an unreadable trace or a plain crash, is a notification.
func Write(w io.Writer, d *digest.Digest, root checkout.Root, version string) error {
	r := run{
		Tool:        tool{driver{Name: "ortrace", Version: version, Language: language, InformationURI: home}},
		Language:    language,
		Newlines:    []string{"\r\n", "\n"},
		Invocations: []invocation{newInvocation(d)},
		Results:     []result{},
		Properties:  map[string]any{"suppressed": d.Suppressed},
	}
	classes := diagnose.Classes()
	for _, class := range classes {
		page, _ := diagnose.Explain(class)
		title := message{Text: strings.Join(strings.Fields(diagnose.Title(class)), " ")}
		r.Tool.Driver.Rules = append(r.Tool.Driver.Rules, rule{class, title, title, message{page, page}, home + "/blob/main/docs/findings/" + class + ".md"})
	}
	for _, g := range d.Findings {
		r.Results = append(r.Results, newResult(d, g, slices.Index(classes, g.Class), root))
	}
	return text.WriteJSON(w, log{schema, "2.1.0", []run{r}})
}

func newInvocation(d *digest.Digest) invocation {
	in := invocation{ExecutionSuccessful: true}
	notify := func(level, s string) { in.Notifications = append(in.Notifications, notification{level, *plain(s)}) }
	for _, t := range d.Traces {
		if t.Summary == nil {
			in.ExecutionSuccessful = false
			notify("error", t.Error)
			continue
		}
		prefix := ""
		if d.Many() {
			prefix = t.Path + ": "
		}
		for _, f := range t.Failures {
			notify("warning", prefix+f.Summary)
		}
		for _, gap := range t.Gaps {
			notify("note", prefix+"Gap: "+gap.Text)
		}
	}
	for _, line := range d.UnusedSuppressions {
		notify("note", "Unused suppression: "+line)
	}
	return in
}

func newResult(d *digest.Digest, g *digest.Group, rule int, root checkout.Root) result {
	sentences := []string{g.Summary, fmt.Sprintf("In pid %d: %s.", g.PID, describe.Clip(describe.Command(g.Command), 200))}
	if g.Fix != "" {
		sentences = append(sentences, "Fix: "+g.Fix)
	}
	properties := map[string]any{"confidence": g.Confidence, "command": g.Command, "suppression": g.Suppression}
	if d.Many() {
		sentences, properties["occurrences"] = append(sentences, "Seen "+d.Frequency(g)+"."), g.Occurrences
	}
	// GitHub refuses a result with no file, so without debug information the program stands in.
	where := cmp.Or(root.Finding(g.Finding), checkout.Position{File: g.Program()})
	fingerprints := map[string]string{"ortrace/v1": g.Fingerprint}
	// Code scanning tells results apart by this key alone. Left to itself it hashes the source line,
	// which makes two bugs on one line into one, and one bug into two when that line changes.
	partial := map[string]string{"ortrace/v1": g.Fingerprint, "primaryLocationLineHash": g.Fingerprint + ":1"}
	out := result{
		RuleID: g.Class, RuleIndex: rule, Level: g.Severity, Message: *plain(strings.Join(sentences, " ")),
		Locations: []location{{Physical: physical(where)}}, OccurrenceCount: max(g.Count, 1),
		Fingerprints: fingerprints, PartialFingerprints: partial, Properties: properties,
	}
	// The steps of all threads form one flow, because their order is the bug and viewers show each flow apart.
	var flow threadFlow
	for i, e := range g.Evidence {
		at := location{physical(cmp.Or(root.Step(e), where)), plain(e.Thread + ": " + e.Text)}
		flow.Locations = append(flow.Locations, threadFlowLocation{at, i + 1, "important", newStack(e, root)})
	}
	if len(flow.Locations) > 0 {
		out.CodeFlows = []codeFlow{{[]threadFlow{flow}}}
	}
	return out
}

func newStack(e report.Evidence, root checkout.Root) *stack {
	if len(e.Stack) == 0 {
		return nil
	}
	s := new(stack)
	for _, f := range e.Stack {
		s.Frames = append(s.Frames, stackFrame{location{physical(root.At(f.File, f.Line)), plain(f.Function)}, text.Line(f.Module), e.TID})
	}
	return s
}

func physical(p checkout.Position) *physicalLocation {
	if p.File == "" {
		return nil
	}
	uri, l := url.URL{Path: p.File}, new(physicalLocation)
	if p.Inside {
		l.Artifact.Base = "%SRCROOT%"
	} else if path.IsAbs(p.File) {
		uri.Scheme = "file"
	}
	l.Artifact.URI = uri.String()
	if p.Line > 0 {
		l.Region = &region{p.Line}
	}
	return l
}

// plain returns a message that is only text. In SARIF, {0} is a placeholder and [text](target) a link.
func plain(s string) *message {
	s = strings.NewReplacer("{", "{{", "}", "}}").Replace(text.Line(s))
	if strings.Contains(s, "](") {
		s = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(s)
	}
	return &message{Text: s}
}
