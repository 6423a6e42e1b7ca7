//go:build linux

package corpus

import (
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// A child's crash is a finding, unless a test framework wanted it and was content.
func TestDeathOfAChild(t *testing.T) {
	t.Parallel()
	program := compiled("g++", "deaths.cc", "libgtest-dev", "-lgtest")(t)[0]
	for _, c := range []struct {
		test, style string
		// says is part of the one alarm, or empty if there must be none.
		says string
	}{
		{"Passing.*", "fast", ""},
		{"Passing.*", "threadsafe", ""},
		{"Failing.*", "fast", "during exit"},
		{"Failing.*", "threadsafe", "during exit"},
		{"Worker.NobodyChecksItsEnd", "fast", "during exit"},
		{"Worker.LeavesWithoutExit", "fast", "session_close"},
	} {
		t.Run(c.test+c.style, func(t *testing.T) {
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				run := fixture.Trace(t, "--backend", backend, "--timeout", "60s", "--",
					program, "--gtest_filter="+c.test, "--gtest_death_test_style="+c.style)
				alarms := run.Report.Alarms()
				switch {
				case run.Report.Counts.Processes < 2:
					t.Errorf("the child was not traced:\n%s", run.Stderr)
				case c.says == "" && len(alarms) > 0:
					t.Errorf("false alarm:\n%s", run.Stderr)
				case c.says != "" && (len(alarms) != 1 || !strings.Contains(alarms[0].Summary, c.says)):
					t.Errorf("want one alarm that says %q:\n%s", c.says, run.Stderr)
				}
			})
		})
	}
}
