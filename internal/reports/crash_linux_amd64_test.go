package reports

import (
	"regexp"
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
