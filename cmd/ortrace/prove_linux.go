//go:build amd64 || arm64

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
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
// Where the stack of the free that is to blame lacks something, a last run stops at that free and reads it whole.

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
		slices.ContainsFunc(a.timeline.Processes, func(p *timeline.Process) bool {
			return slices.ContainsFunc(p.Modules, isRuntime)
		})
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

// conclusion is what the reruns came to.
type conclusion struct {
	// kept is the attempt whose trace is to be kept.
	kept *attempt
	// remark says what they showed, unless a finding does. account tells of an observed bug that is not in teardown.
	remark, account string
}

// conclude makes the reruns.
func (q *inquiry) conclude(p plan) conclusion {
	switch sanitized := q.first.sanitized(); {
	case len(q.first.failures) == 0 && sanitized:
		return conclusion{kept: q.first, remark: "the command was not run again, as a sanitizer has watched its memory"}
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
			return q.closer(a).proof("")
		case a.settled() && len(a.failures) > 0 && q.first.repeatedBy(&a.failures[0]):
			return conclusion{kept: a}
		case seen != nil && seen.Freed && p.Frees == tracer.FreesFault:
			elsewhere, p.Frees = a, tracer.FreesSpared
		case len(a.failures) == 0 && elsewhere != nil:
			return q.closer(elsewhere).proof(fmt.Sprintf("with freed blocks left intact, run %d did not fail", a.number))
		case len(a.failures) == 0:
			absent++
			p.shake = p.shake || absent >= shakeAfter && hasThreads(q.first)
		case len(a.cells()) > 0 && !slices.Equal(a.cells(), p.Cells):
			p.Cells, cameBack = a.cells(), true
		default:
			return q.unproven(true, elsewhere)
		}
	}
	return q.unproven(cameBack, elsewhere)
}

// check observes a command that did not crash or hang.
func (q *inquiry) check(p plan) conclusion {
	c := conclusion{kept: q.first}
	a := q.run(p)
	if a == nil {
		return c
	}
	a = q.closer(a)
	switch seen := a.witness(); {
	case seen != nil && a.explains(seen):
		c.kept = a
	case seen != nil:
		c.account = seen.Account
	case len(a.failures) > 0 || a.Outcome != q.first.Outcome:
		c.remark = "the second run ended otherwise than the first, but not on memory that was seen to be freed"
	default:
		c.remark = "no use of freed memory was seen"
	}
	return c
}

// closer repeats a run that saw only a part of the stack of a free, and returns the better of the two.
func (q *inquiry) closer(a *attempt) *attempt {
	seen := a.witness()
	if seen == nil || seen.Signature == 0 {
		return a
	}
	p := a.plan
	p.Notice = seen.Signature
	if again := q.run(p); again != nil && again.witness() != nil && again.witness().SameFree(seen) {
		return again
	}
	return a
}

// explains reports whether a finding tells of a failure.
func (a *attempt) explains(f *diagnose.Failure) bool {
	return slices.ContainsFunc(a.findings, func(finding trace.Finding) bool {
		return finding.Severity == trace.SeverityError && finding.PID == f.Process.PID
	})
}

func (a *attempt) proof(remark string) conclusion {
	c := conclusion{kept: a, remark: remark}
	if seen := a.witness(); !a.explains(seen) {
		c.account = seen.Account
	}
	return c
}

func (q *inquiry) unproven(cameBack bool, elsewhere *attempt) conclusion {
	c := conclusion{kept: q.first}
	switch {
	case cameBack:
		c.remark = "the failure came back, but not on memory that was seen to be freed or overwritten"
	case elsewhere == nil && len(q.reruns) > 0:
		c.remark = "the failure did not come back"
	}
	if elsewhere != nil {
		other := fmt.Sprintf("run %d met what may be another bug: %s", elsewhere.number, elsewhere.witness().Account)
		c.remark = strings.TrimPrefix(c.remark+"; "+strings.TrimSuffix(other, "."), "; ")
	}
	return c
}

func hasThreads(a *attempt) bool {
	return slices.ContainsFunc(a.failures, func(f diagnose.Failure) bool { return len(f.Process.Threads) > 1 })
}
