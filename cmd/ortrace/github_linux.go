//go:build amd64 || arm64

package main

import (
	"fmt"
	"os"

	"github.com/ortrace/ortrace/ui"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/text"
)

// tellGitHub puts a recording on the page of the GitHub Actions job that made it, if one did.
// A page that cannot be written does not change the status.
func (t *tracing) tellGitHub(rec *recording) {
	if os.Getenv("GITHUB_ACTIONS") != "true" {
		return
	}
	out := ui.Output{Digest: digest.Of(rec.path, rec.report), Root: checkout.Find()}
	if !t.quiet {
		// The runner reads commands from standard error too, so standard output stays the command's.
		_ = out.Annotate(os.Stderr)
	}
	// A launcher that wraps each of a thousand tests must not write a thousand summaries.
	uneventful := t.quiet && !out.Digest.Alarming()
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" && !uneventful {
		if err := out.Summarize(path); err != nil {
			fmt.Fprintln(os.Stderr, "ortrace: cannot add to the step summary:", text.Line(err.Error()))
		}
	}
}
