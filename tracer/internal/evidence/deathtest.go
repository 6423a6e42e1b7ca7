package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// deathTestFlag is googletest's g_in_fast_death_test_child, which it sets in the child that it forks for a death test.
// Nothing else shows there: the child returns from the fork and runs the statement in the test's own function.
const deathTestFlag = "_ZN7testing8internalL26g_in_fast_death_test_childE"

// deathTest emits that the crashed process is such a child.
func (c *collector) deathTest(victim *Thread) bool {
	for _, im := range c.Space.Images() {
		if im.Binary == nil || !im.Module.Main && !strings.Contains(im.Module.Name(), "test") {
			continue
		}
		flag, ok := im.Binary.Lookup(deathTestFlag)
		if ok && slices.Equal(c.bytes(im.Module.Bias+flag.Addr, 1), []byte{1}) {
			c.emit(&trace.DeathTest{At: victim.Event.At})
			return true
		}
	}
	return false
}

// abortsOnPurpose reports the abort of a death test's child outside any destructor. A suite may have
// hundreds, and reading the code of each would take a hundred times as long as the test.
func (c *collector) abortsOnPurpose(victim *Thread, deathTest bool) bool {
	return deathTest && c.Capture.Signal == int(unix.SIGABRT) && len(victim.Running) == 0
}
