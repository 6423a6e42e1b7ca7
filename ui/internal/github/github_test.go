package github

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/digests"
	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
)

type command struct {
	name, message string
	properties    map[string]string
}

// commands reads a log by the runner's rules: a command is a line that starts with "::", or has "##[" anywhere.
func commands(log string) []command {
	var all []command
	unescape := strings.NewReplacer("%0D", "\r", "%0A", "\n", "%3A", ":", "%2C", ",", "%25", "%").Replace
	for _, line := range strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' }) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), "::")
		if strings.Contains(line, "##[") {
			all = append(all, command{name: "old style", message: line})
		} else if ok {
			head, message, _ := strings.Cut(rest, "::")
			name, list, _ := strings.Cut(head, " ")
			c := command{name, unescape(message), map[string]string{}}
			for pair := range strings.SplitSeq(list, ",") {
				key, value, _ := strings.Cut(pair, "=")
				c.properties[key] = unescape(value)
			}
			all = append(all, c)
		}
	}
	return all
}

func annotations(t *testing.T, r *report.Report) []command {
	t.Helper()
	var log strings.Builder
	log.WriteString("the program's last line, with no end")
	if err := Annotate(&log, digest.Of("", r), digests.Root); err != nil {
		t.Fatal(err)
	}
	return commands(log.String())
}

func TestAnnotations(t *testing.T) {
	for shown, names := range map[string]sample.Names{"cache.c": sample.Plain(), digests.Escaped: digests.Names()} {
		got := annotations(t, digests.Explained(t, names))
		if len(got) != 2 || got[0].name != "error" || got[1].name != "warning" {
			t.Fatalf("commands: %q", got)
		}
		if p := got[0].properties; len(p) != 3 || p["file"] != "src/"+shown || p["line"] != "2" || !strings.HasSuffix(p["title"], "[code-unloaded]") {
			t.Errorf("properties: %q", p)
		}
		if !strings.Contains(got[0].message, shown) || !strings.Contains(got[0].message, "\n  Fix: delete the key.") {
			t.Errorf("message: %q", got[0].message)
		}
		if got = annotations(t, digests.Unexplained(t, names)); len(got) != 1 || got[0].properties["title"] != "app: crash" || got[0].properties["line"] != "2" {
			t.Errorf("for a crash with no finding: %q", got)
		}
	}
}

func TestTextReportFormsNoCommand(t *testing.T) {
	for _, name := range []string{digests.Hostile, "::error::a", "\u00a0::error::a", strings.Repeat("::error::a ", 40), "##[error]a"} {
		names := sample.Names{Thread: name, Function: name, File: name}
		var log strings.Builder
		for _, err := range []error{
			digests.Explained(t, names).Text(&log, report.Options{}), digests.Unexplained(t, names).Text(&log, report.Options{Brief: true}),
			digests.Week(t, names).Text(&log, report.Options{}), digests.Explained(t, names).JSON(&log), digests.Week(t, names).JSON(&log),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := commands(log.String()); len(got) > 0 {
			t.Errorf("the name %q formed %q", name, got)
		}
	}
}

func TestSummaryIsAppendedWithinTheLimit(t *testing.T) {
	path, d := filepath.Join(t.TempDir(), "summary"), digest.Of("", digests.Explained(t, sample.Plain()))
	for range 2 {
		if err := Summarize(path, d, digests.Root); err != nil {
			t.Fatal(err)
		}
	}
	if page, _ := os.ReadFile(path); strings.Count(string(page), "\n## ortrace: 1 error and 1 warning\n") != 2 {
		t.Errorf("the summary is:\n%s", page)
	}
	if err := os.Truncate(path, maxSummary-10); err != nil {
		t.Fatal(err)
	}
	err := Summarize(path, d, digests.Root)
	if page, _ := os.ReadFile(path); err == nil || len(page) != maxSummary-10 {
		t.Errorf("a full summary grew to %d bytes: %v", len(page), err)
	}
}
