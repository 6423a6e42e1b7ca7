package junit_test

import (
	"bytes"
	"strings"
	"testing"

	prow "github.com/GoogleCloudPlatform/testgrid/metadata/junit"
	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/internal/digests"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui"
	"github.com/ortrace/ortrace/ui/digest"
)

// readBack parses the output as Kubernetes' CI does.
func readBack(t *testing.T, d *digest.Digest) prow.Suite {
	t.Helper()
	var b bytes.Buffer
	if err := (ui.Output{Digest: d, Root: digests.Root}).Write(&b, "junit"); err != nil {
		t.Fatal(err)
	}
	suites, err := prow.Parse(b.Bytes())
	if err != nil || len(suites.Suites) != 1 {
		t.Fatalf("%v in:\n%s", err, &b)
	}
	return suites.Suites[0]
}

func TestCases(t *testing.T) {
	suite := readBack(t, digests.Week(t, sample.Plain()))
	var got []string
	for _, r := range suite.Results {
		verdict := "passed"
		if r.Failure != nil {
			verdict = "failed: " + r.Failure.Type
		} else if r.Errored != nil {
			verdict = "error: " + r.Errored.Type
		}
		got = append(got, r.ClassName+" | "+r.Name+" | "+verdict)
	}
	if diff := cmp.Diff([]string{
		"ortrace.code-unloaded | app: thread exited into a library that had been unloaded [code-unloaded-1] | failed: error",
		"ortrace.key-leak | app: keys pile up [key-leak-1] | failed: warning",
		"ortrace.crash | wed: app io | failed: crash",
		"ortrace.timeout | thu: app io | failed: timeout",
		"ortrace.trace | fri: app io | passed",
		"ortrace.trace | sat | error: unreadable",
	}, got); diff != "" {
		t.Fatal(diff)
	}
	if suite.Tests != 6 || suite.Failures != 4 || suite.Errors != 1 {
		t.Errorf("%d tests, %d failures and %d errors", suite.Tests, suite.Failures, suite.Errors)
	}
	for i, want := range map[int]string{0: "Seen 2 times in 2 of 5 traces", 2: "cache_release", 3: "stop_worker"} {
		if got := suite.Results[i].Failure.Value; !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	suite := readBack(t, digests.Week(t, digests.Names()))
	if len(suite.Results) != 6 {
		t.Fatalf("%d cases, want 6", len(suite.Results))
	}
	finding := suite.Results[0].Failure
	for _, got := range []string{finding.Message, finding.Value, suite.Results[2].Name, suite.Results[2].Failure.Value, suite.Results[5].Errored.Message} {
		if !strings.Contains(got, digests.Escaped) {
			t.Errorf("the name is not whole in %q", got)
		}
	}
}
