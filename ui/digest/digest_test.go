package digest_test

import (
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/digests"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/suppress"
)

func TestWorstOccurrenceStandsForTheGroup(t *testing.T) {
	d := digest.Of("a", &report.Report{Findings: []report.Finding{
		{Fingerprint: "rare", Severity: "warning", Count: 9},
		{Fingerprint: "common", Severity: "warning", Count: 1},
		{Fingerprint: "fatal", Severity: "warning", Count: 2, Summary: "survived"},
	}})
	d.Add("b", &report.Report{Findings: []report.Finding{
		{Fingerprint: "fatal", Severity: "error", Count: 1, Summary: "died"},
		{Fingerprint: "common", Severity: "warning", Count: 1},
	}})
	var got []string
	for _, g := range d.Findings {
		got = append(got, g.Fingerprint+" "+g.Summary+" "+d.Frequency(g))
	}
	const want = "fatal died 3 times in 2 of 2 traces; common  2 times in 2 of 2 traces; rare  9 times in 1 of 2 traces"
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestText(t *testing.T) {
	var b strings.Builder
	if err := digests.Week(t, digests.Names()).Text(&b, report.Options{}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"6 traces: 1 error, 2 failures, 1 warning and 1 unreadable trace.\n", "Seen 2 times in 2 of 5 traces:\n    mon: 1 time",
		"tue " + digests.Escaped, "wed: app (pid 100) was killed by SIGSEGV", "thu: app (pid 100) timed out", "sat: not a trace", "mon: 7 events were lost",
	} {
		if !strings.Contains(b.String(), want) {
			t.Errorf("no %q in:\n%s", want, &b)
		}
	}
}

func TestSuppressionDoesNotHideTheCommandsCrash(t *testing.T) {
	var list suppress.List
	if err := list.Parse("f", strings.NewReader("code-unloaded:libcache\ncrash:app\n")); err != nil {
		t.Fatal(err)
	}
	tl, all := sample.Crash(t, sample.Plain())
	all[1].Fingerprint = "another"
	r, kept := digest.Judge(tl, all, &list)
	if len(kept) != 1 || r.Suppressed != 1 || len(r.Failures) != 1 || !strings.HasSuffix(r.Failures[0].Summary, "is suppressed.") ||
		strings.Join(r.UnusedSuppressions, "") != "f:2: crash:app" {
		t.Errorf("kept %d, suppressed %d, failures %d, unused %q", len(kept), r.Suppressed, len(r.Failures), r.UnusedSuppressions)
	}
}
