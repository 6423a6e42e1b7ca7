package main

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer"
	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// This file decides which reruns --prove makes, and which trace it keeps.
//
// Each rerun observes frees, and watches the cells that the last crash came of. A crash names its cells
// only as it happens, and one outside any module is at the same address only in another observing run, so a
// proof may take two reruns. A use of freed memory stops a rerun at once, which may be before the place where
// the first run failed. If it is elsewhere, one more run with freed blocks left intact tells whether it was the cause.

const (
	maxReruns = 5
	// A failure that has stayed away this often is shaken out.
	shakeAfter = 2
)

// attempt is one run of the command, with what its trace shows.
type attempt struct {
	tracer.Result
	number   int
	plan     plan
	trace    *spool
	timeline *timeline.Timeline
	findings []trace.Finding
	failures []diagnose.Failure
}

// plan is how a rerun differs from the first run.
type plan struct {
	tracer.Observation
	shake   bool
	timeout time.Duration
}

func (a *attempt) failed() bool { return commandStatus(a.Outcome) != 0 || len(a.failures) > 0 }

// witness returns the failure whose free or write was observed, or nil.
func (a *attempt) witness() *diagnose.Failure {
	if i := slices.IndexFunc(a.failures, func(f diagnose.Failure) bool { return f.Account != "" }); i >= 0 {
		return &a.failures[i]
	}
	return nil
}

// settled reports a failure that a rerun could add nothing to.
func (a *attempt) settled() bool {
	return len(a.findings) > 0 && a.findings[0].Severity == trace.SeverityError && namesProvenCause(a.findings[0])
}

var sanitizerRuntime = regexp.MustCompile(`^lib(clang_rt\.)?[atlm]san[.-]`)

// sanitized reports a command with a program whose sanitizer has to be its allocator.
func (a *attempt) sanitized() bool {
	isRuntime := func(m *timeline.Module) bool { return sanitizerRuntime.MatchString(m.Name()) }
	return slices.ContainsFunc(a.failures, func(f diagnose.Failure) bool { return f.Sanitized }) ||
		slices.ContainsFunc(a.timeline.Processes, func(p *timeline.Process) bool { return slices.ContainsFunc(p.Modules, isRuntime) })
}

func namesProvenCause(f trace.Finding) bool {
	return f.Confidence == trace.Proven && f.Class != "crash-in-teardown"
}

// repeatedBy reports whether a failure of a rerun can be taken for one of the attempt's.
func (a *attempt) repeatedBy(f *diagnose.Failure) bool {
	return slices.ContainsFunc(a.failures, func(earlier diagnose.Failure) bool { return f.Repeats(&earlier) })
}

// cells returns what the attempt's crashes came of, as far as another run can find it again.
func (a *attempt) cells() (cells []tracer.Cell) {
	const watchpoints = 4
	for _, f := range a.failures {
		for _, origin := range f.Origins {
			cell := tracer.Cell{Path: f.Process.Path, Addr: origin.Cell.Addr, Absolute: true, Size: origin.Size}
			if v := origin.Cell.Variable; v != nil && !v.TLS && v.Module != nil {
				cell = tracer.Cell{Path: v.Module.Path, Addr: origin.Cell.Addr - v.Module.Bias, Size: origin.Size}
			}
			if (!cell.Absolute || a.number > 1) && !slices.Contains(cells, cell) && len(cells) < watchpoints {
				cells = append(cells, cell)
			}
		}
	}
	return cells
}

// inquiry is the reruns of one command.
type inquiry struct {
	first *attempt
	// rerun makes a run. It returns nil if no more can be made.
	rerun  func(plan) *attempt
	reruns []*attempt
}

func (q *inquiry) run(p plan) *attempt {
	if len(q.reruns) == maxReruns {
		return nil
	}
	a := q.rerun(p)
	if a != nil {
		q.reruns = append(q.reruns, a)
	}
	return a
}

// conclude makes the reruns, and returns the attempt whose trace is to be kept with a sentence on what they showed.
func (q *inquiry) conclude(p plan) (kept *attempt, conclusion string) {
	switch sanitized := q.first.sanitized(); {
	case len(q.first.failures) == 0 && sanitized:
		return q.first, "the command was not run again, as a sanitizer has watched its memory."
	case len(q.first.failures) == 0:
		return q.check(p)
	case sanitized:
		p.Frees = tracer.FreesSanitized
	}
	p.Cells = q.first.cells()
	var elsewhere *attempt
	absent, cameBack := 0, false
	for a := q.run(p); a != nil; a = q.run(p) {
		seen := a.witness()
		switch {
		case seen != nil && q.first.repeatedBy(seen):
			return a, a.aside()
		case seen != nil && seen.Freed && p.Frees == tracer.FreesFault:
			elsewhere, p.Frees = a, tracer.FreesSpared
		case len(a.failures) == 0 && elsewhere != nil:
			return elsewhere, fmt.Sprintf("with freed blocks left intact, run %d did not fail. %s", a.number, elsewhere.aside())
		case len(a.failures) == 0:
			absent++
			p.shake = p.shake || absent >= shakeAfter && hasThreads(q.first)
		case len(a.cells()) > 0 && !slices.Equal(a.cells(), p.Cells):
			p.Cells, cameBack = a.cells(), true
		default:
			return q.first, q.unproven(true, elsewhere)
		}
	}
	return q.first, q.unproven(cameBack, elsewhere)
}

// check observes a command that did not crash or hang.
func (q *inquiry) check(p plan) (kept *attempt, conclusion string) {
	a := q.run(p)
	if a == nil {
		return q.first, ""
	}
	seen := a.witness()
	switch {
	case seen != nil && a.hasError(seen):
		return a, ""
	case seen != nil:
		return q.first, "the command uses freed memory, though not in teardown. " + seen.Account
	case len(a.failures) > 0:
		return q.first, "the second run failed, but not on memory that was seen to be freed."
	}
	return q.first, "no use of freed memory was seen."
}

// hasError reports whether a finding explains a failure.
func (a *attempt) hasError(f *diagnose.Failure) bool {
	return slices.ContainsFunc(a.findings, func(finding trace.Finding) bool {
		return finding.Severity == trace.SeverityError && finding.PID == f.Process.PID
	})
}

// aside tells of an observed free or write that no finding tells of.
func (a *attempt) aside() string {
	if seen := a.witness(); !a.hasError(seen) {
		return "the cause is not in teardown. " + seen.Account
	}
	return ""
}

func (q *inquiry) unproven(cameBack bool, elsewhere *attempt) string {
	text := "the failure did not come back."
	switch {
	case len(q.reruns) == 0:
		return ""
	case cameBack:
		text = "the failure came back, but not on memory that was seen to be freed or overwritten."
	}
	if elsewhere != nil {
		text += fmt.Sprintf(" Run %d met what may be another bug: %s", elsewhere.number, elsewhere.witness().Account)
	}
	return text
}

func hasThreads(a *attempt) bool {
	return slices.ContainsFunc(a.failures, func(f diagnose.Failure) bool { return len(f.Process.Threads) > 1 })
}
