package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/trace"
)

// passedDeathTest reports a child that a test framework made in order to see it die, in a test program that passed.
// The framework has judged that death, and found it as expected. Nobody judges the death of any other child.
func (p *process) passedDeathTest() bool {
	if p.Parent == nil || p.Parent.Outcome != (trace.Outcome{Kind: trace.OutcomeExit}) {
		return false
	}
	forked := p.victim != nil && len(evidenceOf[*trace.DeathTest](p, p.victim.Thread)) > 0
	// googletest and GLib run the program again with an option of their own.
	rerun := slices.ContainsFunc(p.Command, func(arg string) bool {
		return strings.HasPrefix(arg, "--gtest_internal_run_death_test=") || arg == "--GTestSubprocess"
	})
	return forked || rerun && !p.Forked
}
