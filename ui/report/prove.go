package report

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Prove tells of the runs that --prove made.
type Prove struct {
	// Run is the one that the trace is of, counted from 1.
	Run  int `json:"run"`
	Runs int `json:"runs"`
	// Account says who freed or wrote the memory in a bug that is no finding, as it has nothing to do with teardown.
	Account string `json:"account,omitempty"`
}

// addProve keeps the two runs apart where the trace is of a rerun, since the outcome is always the first run's.
func (r *Report) addProve(tl *timeline.Timeline) {
	rerun, root := tl.Rerun(), tl.Root()
	if rerun == nil || root == nil {
		return
	}
	r.Prove = &Prove{Run: rerun.Run, Runs: rerun.Runs, Account: rerun.Account}
	if rerun.Run == 1 {
		return
	}
	again := newProcess(root, root.Outcome, describe.Outcome(root.Outcome), tl.Begin.Verb)
	again.root, again.failed = true, rerun.Failed && root.Outcome.Kind != trace.OutcomeExit
	if i := slices.IndexFunc(r.Processes, func(p Process) bool { return p.root }); i >= 0 {
		r.Processes[i] = again
	}
	r.outcome = fmt.Sprintf("The command %s. In run %d, under observation, %s", describe.Outcome(rerun.First),
		rerun.Run, again.Summary)
	r.stopping = ""
}

// onlyUnderObservation reports a trace whose crashes are all of ortrace's making.
func onlyUnderObservation(rerun *trace.Rerun) bool { return rerun != nil && !rerun.Failed }

func (p *printer) observedAside() bool { return p.Prove != nil && p.Prove.Account != "" }

// suggestProve ends the report of a crash whose cause is not proven.
func (p *printer) suggestProve() {
	unproven := slices.ContainsFunc(p.Failures, func(f Failure) bool { return f.Kind == FailureCrash }) ||
		slices.ContainsFunc(p.Findings, func(f Finding) bool {
			return f.Severity == "error" && f.Class != "teardown-deadlock" &&
				(f.Confidence != "proven" || f.Class == "crash-in-teardown")
		})
	if unproven && p.Prove == nil && len(p.Command) > 0 {
		p.paragraph()
		p.line(0, span{bold, "To see who freed or overwrote the memory: "},
			span{text: "ortrace run --prove -- " + describe.Command(p.Command)})
	}
}
