// Package github shows a digest on the page of a GitHub Actions job.
package github

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/internal/markdown"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/text"
)

const (
	// maxAnnotations is how many of each level GitHub shows for one step.
	maxAnnotations = 10
	// maxSummary is the size beyond which GitHub drops a step's whole summary.
	maxSummary = 1 << 20
)

// Annotate writes a workflow command for each error, each warning and each process that crashed
// or hung with no finding.
func Annotate(w io.Writer, d *digest.Digest, root checkout.Root) error {
	var b strings.Builder
	written := map[string]int{}
	annotate := func(level, title, body string, at checkout.Position) {
		written[level]++
		if written[level] > maxAnnotations {
			return
		}
		properties := "title=" + property(title)
		if at.Inside {
			properties += ",file=" + property(at.File)
			if at.Line > 0 {
				properties += fmt.Sprintf(",line=%d", at.Line)
			}
		}
		fmt.Fprintf(&b, "::%s %s::%s\n", level, properties, data(strings.TrimSpace(body)))
	}
	for _, g := range d.Findings {
		if g.Severity != "note" {
			// The title has the first line's words already.
			_, body, _ := strings.Cut(d.Describe(g, report.Options{}), "\n")
			annotate(g.Severity, fmt.Sprintf("%s: %s [%s]", g.Program(), g.Title, g.Class), body, root.Finding(g.Finding))
		}
	}
	for _, t := range d.Read() {
		for _, f := range t.Failures {
			// GitHub annotates a step's status itself.
			if f.Kind != report.FailureStatus {
				annotate("error", f.Name+": "+f.Kind, f.Text(), root.Stack(f.Stack))
			}
		}
	}
	if b.Len() == 0 {
		return nil
	}
	// A command counts only at the start of a line, and the traced program may have left one open.
	_, err := io.WriteString(w, "\n"+b.String())
	return err
}

func data(s string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(s)
}

func property(s string) string {
	return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(data(text.Line(s)))
}

// Summarize appends the Markdown report to the file that holds a step's summary.
func Summarize(path string, d *digest.Digest, root checkout.Root) error {
	// The empty lines end whatever the command wrote there.
	page := bytes.NewBufferString("\n\n")
	if err := markdown.Write(page, d, root); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Size()+int64(page.Len()) > maxSummary {
		return errors.New("it would pass GitHub's limit of 1 MiB")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// One write keeps the reports of parallel runs apart.
	_, err = f.Write(page.Bytes())
	return errors.Join(err, f.Close())
}
