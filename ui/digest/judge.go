package digest

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/report"
	"github.com/ortrace/ortrace/ui/suppress"
)

// Judge applies suppressions to a trace's findings. It returns the report and the findings that count.
func Judge(tl *timeline.Timeline, all []trace.Finding, list *suppress.List) (*report.Report, []trace.Finding) {
	kept := list.Filter(all)
	r := report.New(tl, kept)
	r.Suppressed = len(all) - len(kept)
	for i, f := range kept {
		r.Findings[i].Suppression = suppress.Line(f)
	}
	r.AddFailures(tl, func(p *timeline.Process) bool {
		if p == tl.Root() {
			// No suppression changes the command's status, so none may hide why it failed.
			return explains(kept, tl, p)
		}
		return explains(all, tl, p)
	}, func(p *timeline.Process) bool {
		suppressed := list.MatchesCrash(p.Name(), p.Path)
		if suppressed {
			r.Suppressed++
		}
		return suppressed
	})
	for i, f := range r.Failures {
		if f.Root && r.Suppressed > 0 && explains(all, tl, tl.Root()) {
			r.Failures[i].Summary += " The finding that explains it is suppressed."
		}
	}
	r.UnusedSuppressions = list.Unused()
	return r, kept
}

// explains reports whether one of the findings is the cause of a process's death. A bug
// that killed many processes names only the first, so the process is diagnosed on its own.
func explains(findings []trace.Finding, tl *timeline.Timeline, p *timeline.Process) bool {
	if len(findings) == 0 {
		return false
	}
	alone := *tl
	alone.Processes = []*timeline.Process{p}
	for _, own := range diagnose.Findings(&alone) {
		if own.Severity == trace.SeverityError && slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Fingerprint == own.Fingerprint }) {
			return true
		}
	}
	return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Severity == trace.SeverityError && f.PID == p.PID })
}
