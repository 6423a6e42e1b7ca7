package digest

import (
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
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
			return stopping.Explained(p, kept)
		}
		return stopping.Explained(p, all)
	}, func(p *timeline.Process) bool {
		suppressed := list.MatchesCrash(p.Name(), p.FileName(), p.Path)
		if suppressed {
			r.Suppressed++
		}
		return suppressed
	})
	for i, f := range r.Failures {
		if f.Root && r.Suppressed > 0 && stopping.Explained(tl.Root(), all) {
			r.Failures[i].Summary += " The finding that explains it is suppressed."
		}
	}
	r.UnusedSuppressions = list.Unused()
	return r, kept
}
