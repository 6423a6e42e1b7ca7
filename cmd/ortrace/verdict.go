package main

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/spf13/cobra"
)

// verdict holds the flags that decide which findings count, and which of them fail a run.
type verdict struct {
	failOn string
}

func (v *verdict) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&v.failOn, "fail-on", "never", "exit with 123 on a finding of this `severity` or worse: never, error or warning")
}

// prepare checks the flags, before anything is run or read.
func (v *verdict) prepare() error {
	if !slices.Contains([]string{"never", "error", "warning"}, v.failOn) {
		return fmt.Errorf("--fail-on takes never, error or warning, not %q", v.failOn)
	}
	return nil
}

// judge returns the report of a trace and the findings that count.
func (v *verdict) judge(tl *timeline.Timeline, findings []trace.Finding) (*report.Report, []trace.Finding) {
	return report.New(tl, findings), findings
}

// status returns the exit status for these findings.
func (v *verdict) status(findings []trace.Finding) int {
	if v.failOn == "error" && reaches(findings, trace.SeverityError) || v.failOn == "warning" && reaches(findings, trace.SeverityWarning) {
		return statusFindings
	}
	return 0
}

func reaches(findings []trace.Finding, severity trace.Severity) bool {
	return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Severity >= severity })
}
