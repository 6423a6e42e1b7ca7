package reports

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// report returns what "ortrace report args..." prints.
func report(t *testing.T, args ...string) string {
	t.Helper()
	return fixture.Run(t, fixture.Ortrace(t), append([]string{"report"}, args...)...)
}

func mustMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func TestSignalFrameIsShownAsOne(t *testing.T) {
	program := fixture.Build(t, "testdata/crash.c")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, program, "handled")
		const frames = `on_fault .*\n +#\d+ +<signal handler called>\n +#\d+ +main +crash.c:18`
		mustMatch(t, run.Stderr, frames)
		mustMatch(t, report(t, run.Path), frames)
		mustMatch(t, report(t, "--format", "json", run.Path), `"signal": ?true`)
	})
}

func TestCrashWithoutACauseLeadsTheReport(t *testing.T) {
	program := fixture.Build(t, "testdata/crash.c")
	for _, command := range [][]string{{program}, {program, "handled"}, {"sh", "-c", program + "; true"}} {
		run := fixture.Trace(t, append([]string{"--"}, command...)...)
		_, brief, _ := strings.Cut(run.Stderr, "crash: ")
		for _, text := range []string{"crash: " + brief, report(t, run.Path)} {
			mustMatch(t, text, `(?s)^crash: crash \(pid \d+\) was killed by SIG.*crash.c:18.*did\s+not\s+find\s+the\s+cause`)
		}
		all := run.Stderr + report(t, run.Path) + report(t, "--format", "markdown", run.Path)
		if regexp.MustCompile(`(?i)no\s+findings`).MatchString(all) {
			t.Errorf("%q reads as healthy:\n%s", command, all)
		}
	}
}

func TestOneFindingExplainsEveryProcessThatItKilled(t *testing.T) {
	out := fixture.Dir(t)
	fixture.Run(t, "sh", fixture.Path("testdata", "cases", "unload_key_destructor", "build.sh"), out)
	run := fixture.Trace(t, "--quiet", "--", "sh", "-c", `"$0"; "$0"; true`, out+"/bad")
	mustMatch(t, report(t, "--format", "markdown", run.Path), `^## ortrace: 1 error\n`, `seen 2 times`)
}
