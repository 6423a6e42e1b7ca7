//go:build linux

package corpus

import (
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// TestHealthyObserved has the subtests PROGRAM/ALLOCATOR. The observing run has to end as the first did.
func TestHealthyObserved(t *testing.T) {
	t.Parallel()
	for _, h := range healthy {
		if !full() && !slices.Contains([]string{"python", "node", "go-cgo", "gcc"}, h.name) {
			continue
		}
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			command := h.program(t)
			for name, preload := range map[string]string{"glibc": "", "jemalloc": "libjemalloc.so.2"} {
				t.Run(name, func(t *testing.T) {
					if fixture.Exec(t, "env", "LD_PRELOAD="+preload, "true").Stderr != "" {
						fixture.Missing(t, preload+" is not installed")
					}
					observe := []string{"LD_PRELOAD=" + preload, fixture.Ortrace(t), "run", "--prove", "--fail-on", "warning", "--"}
					// Each run needs an empty directory.
					observe = append(observe, "sh", "-c", `cd "$(mktemp -d -p .)" && exec "$@"`, "sh")
					run := fixture.Exec(t, "env", append(observe, command...)...)
					if run.Status != 0 || !strings.Contains(run.Stderr, "no use of freed memory was seen") {
						t.Errorf("status %d\n%s", run.Status, run.Stderr)
					}
				})
			}
		})
	}
}
