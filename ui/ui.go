// Package ui is presentation: findings and timelines in, bytes out. It never runs the rules.
//
// This package chooses among the formats of a report, which are in ui/internal. It and the packages
// beside that folder are not promised: they can be imported only because cmd/ortrace needs them.
package ui

import (
	"fmt"
	"io"

	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/internal/github"
	"github.com/ortrace/ortrace/ui/internal/junit"
	"github.com/ortrace/ortrace/ui/internal/markdown"
	"github.com/ortrace/ortrace/ui/internal/sarif"
	"github.com/ortrace/ortrace/ui/report"
)

// Formats are the names that [Output.Write] takes.
var Formats = []string{"text", "json", "markdown", "junit", "sarif", "suppressions"}

// Output is what the formats are written from.
type Output struct {
	Digest *digest.Digest
	// Single is the report on the only trace, for which text and JSON have a fuller form. It may be nil.
	Single *report.Report
	// Root is the directory that source paths are given from.
	Root    checkout.Root
	Options report.Options
	// Version is the release of ortrace.
	Version string
}

// Write writes the output in one of the [Formats].
func (o Output) Write(w io.Writer, format string) error {
	switch format {
	case "text":
		if o.Single != nil {
			return o.Single.Text(w, o.Options)
		}
		return o.Digest.Text(w, o.Options)
	case "json":
		if o.Single != nil {
			return o.Single.JSON(w)
		}
		return o.Digest.JSON(w)
	case "markdown":
		return markdown.Write(w, o.Digest, o.Root)
	case "junit":
		return junit.Write(w, o.Digest, o.Root)
	case "sarif":
		return sarif.Write(w, o.Digest, o.Root, o.Version)
	case "suppressions":
		_, err := io.WriteString(w, o.Digest.Suppressions())
		return err
	}
	return fmt.Errorf("there is no format %q", format)
}

// Annotate writes the workflow commands that mark the findings on the page of a GitHub Actions job.
func (o Output) Annotate(w io.Writer) error {
	return github.Annotate(w, o.Digest, o.Root)
}

// Summarize appends the Markdown report to the file that holds the summary of a GitHub Actions step.
func (o Output) Summarize(path string) error {
	return github.Summarize(path, o.Digest, o.Root)
}
