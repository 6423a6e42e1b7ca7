// Package digests makes up digests for the tests of the CI formats. It is internal to ortrace.
package digests

import (
	"errors"
	"testing"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/suppress"
)

// Root is the repository in which the sample programs were built.
const Root = checkout.Root("/build")

const (
	// Hostile is a name that means something to GitHub's runner, to Markdown, to XML and to SARIF.
	Hostile = "a\n::error::b\r##[error]c%0A,```|`<b>&amp;]]></failure>[d](e){0}@f\x00\xff"
	// Escaped is how Hostile reads once it is safe.
	Escaped = "a\\n::error::b\\r##\\x5berror]c%0A,```|`<b>&amp;]]></failure>[d](e){0}@f\\x00\\xff"
)

// Names gives a sample program the hostile name for its thread, its destructor and its source file.
func Names() sample.Names {
	return sample.Names{Thread: Hostile, Function: Hostile, File: "/build/src/" + Hostile}
}

// Explained is the report on a crash with an error, whose fingerprint is "code-unloaded-1", and a warning.
func Explained(tb testing.TB, names sample.Names) *report.Report {
	tl, findings := sample.Crash(tb, names)
	for i := range findings {
		findings[i].Fingerprint, findings[i].Command = findings[i].Class+"-1", tl.Begin.Command
	}
	r, _ := digest.Judge(tl, findings, new(suppress.List))
	return r
}

// Unexplained is the report on the same crash with no finding.
func Unexplained(tb testing.TB, names sample.Names) *report.Report {
	tl, _ := sample.Crash(tb, names)
	r, _ := digest.Judge(tl, nil, new(suppress.List))
	return r
}

// Week is six traces: an explained crash twice, an unexplained one, a time-out, a healthy run and an unreadable file.
func Week(tb testing.TB, names sample.Names) *digest.Digest {
	d := digest.Of("mon", Explained(tb, names))
	d.Add("tue "+names.Thread, Explained(tb, names))
	d.Add("wed", Unexplained(tb, names))
	hung, _ := digest.Judge(sample.Deadlock(tb), nil, new(suppress.List))
	d.Add("thu", hung)
	healthy, _ := digest.Judge(sample.Churn(tb, 1), nil, new(suppress.List))
	d.Add("fri", healthy)
	d.AddUnreadable("sat", errors.New("sat: not a trace "+names.Thread))
	return d
}
