package timeline

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/trace"
)

// DeathTest reports a child that a test framework made in order to judge how it dies. Nobody judges any other child.
func (p *Process) DeathTest() bool {
	// googletest and GLib run the program again with an option of their own.
	if !p.Forked {
		return slices.ContainsFunc(p.Command, func(arg string) bool {
			return strings.HasPrefix(arg, "--gtest_internal_run_death_test=") || arg == "--GTestSubprocess"
		})
	}
	return slices.ContainsFunc(p.Extras, func(x Extra) bool {
		_, marked := x.Event.(*trace.DeathTest)
		return marked
	})
}
