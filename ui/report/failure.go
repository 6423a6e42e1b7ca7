package report

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The kinds of failure.
const (
	FailureCrash   = "crash"
	FailureTimeout = "timeout"
	// FailureStatus is any other bad end of the root command: a status, a signal from outside,
	// or a trace that stops early.
	FailureStatus = "status"
)

const maxFailures = 100

// Failure is a process that ended badly with no finding to say why.
type Failure struct {
	Kind    string   `json:"kind"`
	PID     int      `json:"pid"`
	Name    string   `json:"name"`
	Command []string `json:"command"`
	Outcome Outcome  `json:"outcome"`
	Summary string   `json:"summary"`
	// Root marks the command that ortrace ran or attached to.
	Root bool `json:"root"`
	// Stack is that of the thread that crashed, or else of the first that was captured.
	Stack []Frame `json:"stack"`

	text, message string
}

// Text returns the summary and the stacks, safe to print.
func (f Failure) Text() string { return f.text }

// AddFailures lists the processes that crashed or timed out and are not explained, but for
// crashed children that are expected. The root command's other bad ends are listed if nothing else accounts for them.
func (r *Report) AddFailures(tl *timeline.Timeline, explained, expected func(*timeline.Process) bool) {
	if onlyUnderObservation(tl.Rerun()) {
		return
	}
	root := tl.Root()
	for _, p := range tl.Processes {
		outcome := outcomeOf(tl, p)
		switch {
		case p.Next != nil || len(r.Failures) == maxFailures:
		case crashed(outcome):
			if !explained(p) && (p == root || !p.DeathTest() && !expected(p)) {
				r.Failures = append(r.Failures, r.newFailure(tl, FailureCrash, p))
			}
		case outcome.Kind == trace.OutcomeTimeout && p != root && !explained(p):
			r.Failures = append(r.Failures, r.newFailure(tl, FailureTimeout, p))
		}
	}
	if root == nil || slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == "error" }) {
		return
	}
	switch outcome := outcomeOf(tl, root); {
	case outcome.Kind == trace.OutcomeTimeout:
		r.Failures = append(r.Failures, r.newFailure(tl, FailureTimeout, root))
	case len(r.Failures) > 0:
	case outcome.Kind == trace.OutcomeSignal, outcome.Kind == trace.OutcomeExit && outcome.Code != 0,
		outcome.Kind == trace.OutcomeUnknown && r.Verb == "run":
		r.Failures = append(r.Failures, r.newFailure(tl, FailureStatus, root))
	}
}

func (r *Report) newFailure(tl *timeline.Timeline, kind string, p *timeline.Process) Failure {
	account := Account(tl, p)
	f := Failure{Kind: kind, PID: p.PID, Name: account.Name, Command: account.Command, Outcome: account.Outcome,
		Summary: account.Summary, Root: p == tl.Root(), Stack: []Frame{}, message: account.Message}
	out := &printer{Report: r, limits: briefLimits, brief: true}
	out.prose(0, 2, span{}, span{text: account.Summary})
	out.message(account)
	if c := account.Capture; c != nil && len(c.Stacks) > 0 && c.Reason != "exit" {
		f.Stack = c.Stacks[0].Frames
		out.stacks(account)
	}
	f.text = out.String()
	return f
}
