package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/digest"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/suppress"
	"github.com/ortrace/ortrace/ui/text"
	"github.com/spf13/cobra"
)

var thresholds = []string{"never", "error", "warning"}

// verdict holds the flags that decide which findings count, and which of them fail a run.
type verdict struct {
	failOn       string
	files        []string
	suppressions suppress.List
}

func (v *verdict) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&v.failOn, "fail-on", "never", "exit with 123 on a finding of this `severity` or worse: never, error or warning")
	cmd.Flags().StringArrayVar(&v.files, "suppressions", nil, "leave out the findings that this `file` of class:pattern lines matches; may be repeated")
	completeFrom(cmd, "fail-on", thresholds)
}

// prepare checks the flags and reads the suppressions, before anything is run or read.
func (v *verdict) prepare() error {
	if !slices.Contains(thresholds, v.failOn) {
		return fmt.Errorf("--fail-on takes never, error or warning, not %q", v.failOn)
	}
	for _, file := range v.files {
		if err := v.suppressions.Load(file); err != nil {
			return fmt.Errorf("--suppressions: %w", err)
		}
	}
	return nil
}

// judge returns the report of a trace and the findings that count.
func (v *verdict) judge(tl *timeline.Timeline, findings []trace.Finding) (*report.Report, []trace.Finding) {
	return digest.Judge(tl, findings, &v.suppressions)
}

// status returns the exit status for a trace and its findings. A gate that could not see says so, and fails.
func (v *verdict) status(tl *timeline.Timeline, findings []trace.Finding) int {
	if v.failOn == "error" && reaches(findings, trace.SeverityError) || v.failOn == "warning" && reaches(findings, trace.SeverityWarning) {
		return statusFindings
	}
	if i := slices.IndexFunc(tl.Gaps, func(gap *trace.Gap) bool { return gap.Blind }); i >= 0 && v.failOn != "never" {
		fmt.Fprintln(os.Stderr, "ortrace: --fail-on cannot pass what it did not see:", text.Safe(tl.Gaps[i].Text))
		return statusFailure
	}
	return 0
}

func reaches(findings []trace.Finding, severity trace.Severity) bool {
	return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Severity >= severity })
}

// completeFrom has shells offer these values for a flag.
func completeFrom(cmd *cobra.Command, flag string, values []string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}
