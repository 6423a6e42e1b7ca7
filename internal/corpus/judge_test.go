//go:build linux

package corpus

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/ortrace/ortrace/internal/fixture"
)

const maxExplanation = 1500

// judgeRun checks what holds for every traced run, whatever the program.
func judgeRun(run fixture.Traced, backend string) error {
	report := run.Report
	status := report.Outcome.Code
	switch report.Outcome.Kind {
	case "signal":
		status = 128 + int(unix.SignalNum(report.Outcome.Signal))
	case "timeout":
		status = 124
	}
	switch {
	case run.Status != status:
		return fmt.Errorf("run exited with %d, but its report says %s", run.Status, report.Outcome)
	case report.Backend != backend:
		return fmt.Errorf("traced with %s, want %s", report.Backend, backend)
	case report.Counts.LostEvents != 0:
		return fmt.Errorf("%d events lost", report.Counts.LostEvents)
	}
	return nil
}

// judgeQuiet checks a run that has to end in a given way with no error or warning.
func judgeQuiet(report fixture.Report, outcome string) error {
	if got := report.Outcome.String(); got != outcome {
		return fmt.Errorf("ended with %s, want %s", got, outcome)
	}
	if alarms := report.Alarms(); len(alarms) > 0 {
		return fmt.Errorf("false alarm: %s %s", alarms[0].Severity, alarms[0].Class)
	}
	return nil
}

// judgeBad checks the report on the case's failing program.
func (c testCase) judgeBad(report fixture.Report, stripped bool) error {
	if c.Class == noFinding || stripped && c.Stripped == noFinding && len(report.Alarms()) == 0 {
		return judgeQuiet(report, c.Outcome)
	}
	// An atomic access through a wild pointer faults for its alignment first on arm64.
	misaligned := runtime.GOARCH == "arm64" && c.Outcome == "SIGSEGV" && report.Outcome.Signal == "SIGBUS"
	if got := report.Outcome.String(); got != c.Outcome && !misaligned {
		return fmt.Errorf("ended with %s, want %s", got, c.Outcome)
	}
	if c.Missed != "" {
		return c.judgeMiss(report)
	}
	if len(report.Findings) == 0 {
		return errors.New("no finding, want " + c.Class)
	}
	classes := append([]string{c.Class}, c.AlsoFair...)
	if stripped {
		classes = append(classes, c.Stripped)
	}
	severity := "error"
	if c.Outcome == "exit0" {
		severity = "warning"
	}
	first := report.Findings[0]
	if !slices.Contains(classes, first.Class) || first.Severity != severity {
		return fmt.Errorf("first finding is %s %s, want %s %s", first.Severity, first.Class, severity, c.Class)
	}
	text := first.Explanation()
	if n := utf8.RuneCountInString(text); n > maxExplanation {
		return fmt.Errorf("explanation has %d characters, over %d", n, maxExplanation)
	}
	if runtime.GOARCH == "arm64" {
		text = strings.ReplaceAll(text, "epoll_pwait", "epoll_wait") // There is only the one system call for both.
	}
	missing := slices.DeleteFunc(slices.Clone(c.MustName), func(name string) bool { return strings.Contains(text, name) })
	if len(missing) > 0 && !stripped {
		return errors.New("explanation does not name " + strings.Join(missing, ", "))
	}
	return nil
}

// judgeMiss checks that a bug which ortrace is known not to explain is at least not explained wrongly.
func (c testCase) judgeMiss(report fixture.Report) error {
	for _, f := range report.Alarms() {
		if f.Class != c.Class && f.Class != "crash-in-teardown" && !slices.Contains(c.AlsoFair, f.Class) {
			return fmt.Errorf("%s %s is wrong, want %s or no cause", f.Confidence, f.Class, c.Class)
		}
	}
	return nil
}

// A judge that passed everything would make the whole corpus pass.
func TestJudge(t *testing.T) {
	c := testCase{Class: "static-order", Outcome: "SIGSEGV", MustName: []string{"logger"}, Stripped: "crash-in-teardown"}
	for _, test := range []struct {
		name, signal, class, severity, summary string
		stripped, pass                         bool
	}{
		{"right", "SIGSEGV", "static-order", "error", "logger", false, true},
		{"other ending", "SIGABRT", "static-order", "error", "logger", false, false},
		{"other severity", "SIGSEGV", "static-order", "warning", "logger", false, false},
		{"party unnamed", "SIGSEGV", "static-order", "error", "a+0x10", false, false},
		{"too long", "SIGSEGV", "static-order", "error", strings.Repeat("logger", 300), false, false},
		{"fallback with symbols", "SIGSEGV", "crash-in-teardown", "error", "logger", false, false},
		{"fallback when stripped", "SIGSEGV", "crash-in-teardown", "error", "a+0x10", true, true},
		{"other class when stripped", "SIGSEGV", "symbol-clash", "error", "a+0x10", true, false},
	} {
		report := fixture.Report{
			Outcome:  fixture.Outcome{Kind: "signal", Signal: test.signal},
			Findings: []fixture.Finding{{Class: test.class, Severity: test.severity, Summary: test.summary}},
		}
		if err := c.judgeBad(report, test.stripped); (err == nil) != test.pass {
			t.Errorf("%s: judged %v, want pass = %t", test.name, err, test.pass)
		}
		if judgeQuiet(report, test.signal) == nil {
			t.Errorf("%s: an alarm passed as quiet", test.name)
		}
	}
}
