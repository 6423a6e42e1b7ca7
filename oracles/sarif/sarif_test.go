package sarif_test

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	other "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/ortrace/ortrace/internal/digests"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui"
	"github.com/ortrace/ortrace/ui/checkout"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
)

// readBack parses the output with another implementation, which also checks it against the standard's schema.
func readBack(t *testing.T, d *digest.Digest, root checkout.Root) *other.Run {
	t.Helper()
	var b bytes.Buffer
	if err := (ui.Output{Digest: d, Root: root, Version: "v1.2.3"}).Write(&b, "sarif"); err != nil {
		t.Fatal(err)
	}
	parsed, err := other.FromBytes(b.Bytes())
	if err == nil {
		err = parsed.Validate()
	}
	if err != nil || len(parsed.Runs) != 1 || parsed.Version != "2.1.0" {
		t.Fatalf("%v in:\n%s", err, &b)
	}
	return parsed.Runs[0]
}

func position(l *other.Location) string {
	if p := l.PhysicalLocation; p.Region != nil {
		return fmt.Sprintf("%s:%d", *p.ArtifactLocation.URI, *p.Region.StartLine)
	}
	return *l.PhysicalLocation.ArtifactLocation.URI
}

func TestResults(t *testing.T) {
	run := readBack(t, digests.Week(t, sample.Plain()), digests.Root)
	var got []string
	for _, r := range run.Results {
		rule := run.Tool.Driver.Rules[r.RuleIndex]
		if *rule.ID != *r.RuleID || !strings.Contains(*rule.Help.Markdown, "## Mechanism") {
			t.Errorf("the result %s has the rule %s", *r.RuleID, *rule.ID)
		}
		if hash := r.PartialFingerprints["primaryLocationLineHash"]; hash != r.PartialFingerprints["ortrace/v1"]+":1" {
			t.Errorf("code scanning would match the result by %q, not by its fingerprint", hash)
		}
		got = append(got, fmt.Sprint(r.Level, " ", r.PartialFingerprints["ortrace/v1"], " ", *r.OccurrenceCount, " ", position(r.Locations[0])))
	}
	for _, step := range run.Results[0].CodeFlows[0].ThreadFlows[0].Locations {
		got = append(got, fmt.Sprint(position(step.Location), " ", *step.Location.Message.Text, " ", len(step.Stack.Frames)))
	}
	if diff := cmp.Diff([]string{
		"error code-unloaded-1 2 src/cache.c:2", "warning key-leak-1 2 src/cache.c:1",
		"src/cache.c:1 main: cache_init created key 3 2", "src/main.c:1 main: unload_cache called dlclose 2", "src/cache.c:2 io: cache_release was called 1",
	}, got); diff != "" {
		t.Error(diff)
	}
	var notifications string
	for _, n := range run.Invocations[0].ToolExecutionNotifications {
		notifications += *n.Message.Text + "\n"
	}
	if *run.Invocations[0].ExecutionSuccessful || !strings.Contains(notifications, "sat: not a trace") || !strings.Contains(notifications, "wed: app (pid 100) was killed") {
		t.Errorf("notifications:\n%s", notifications)
	}
}

func TestEveryResultHasALocation(t *testing.T) {
	outside := readBack(t, digest.Of("", digests.Explained(t, sample.Plain())), "/elsewhere")
	stripped := readBack(t, digest.Of("", &report.Report{Findings: []report.Finding{
		{Class: "key-leak", Severity: "note", Command: []string{"/bin/app"}, Evidence: []report.Evidence{{Text: "made a key"}}},
	}}), digests.Root)
	if a, b := position(outside.Results[0].Locations[0]), position(stripped.Results[0].Locations[0]); a != "file:///build/src/cache.c:2" || b != "app" {
		t.Errorf("outside the repository: %s; with no source: %s", a, b)
	}
	if healthy := readBack(t, digest.Of("", new(report.Report)), digests.Root); len(healthy.Results) != 0 {
		t.Errorf("%d results for no finding", len(healthy.Results))
	}
}

func TestNamesStayText(t *testing.T) {
	r := readBack(t, digests.Week(t, digests.Names()), digests.Root).Results[0]
	message := *r.Message.Text
	shown := strings.NewReplacer("{{", "{", "}}", "}", `\\`, `\`, `\[`, "[", `\]`, "]").Replace(message)
	if !strings.Contains(shown, digests.Escaped) || !strings.Contains(message, `\[d\](e){{0}}`) {
		t.Errorf("message: %q", message)
	}
	uri, err := url.Parse(*r.Locations[0].PhysicalLocation.ArtifactLocation.URI)
	if err != nil || uri.Path != "src/"+digests.Hostile {
		t.Errorf("the location is %v: %v", uri, err)
	}
}
