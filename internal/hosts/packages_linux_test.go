package hosts

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// packaged returns the Python that has onnxruntime, numpy and pytest.
func packaged(t *testing.T) string {
	return filepath.Join(fixture.Prefix(t, "ORT_PYTHON_ROOT", "a conda-forge prefix with onnxruntime and pytest"), "bin", "python")
}

func TestSessionsOfThePythonPackage(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "--", packaged(t), testdata("sessions.py"))
		if run.Status != 0 || len(run.Report.Findings) > 0 || !strings.Contains(fmt.Sprint(run.Report.Gaps), "its Env") {
			t.Fatalf("want status 0, no finding and a gap for the Env:\n%s", run.Stderr)
		}
		var got []string
		for _, o := range root(t, run.Path).Objects {
			frames := interpreted(o.Creations[0].Stack)
			_, line, _ := strings.Cut(frames[len(frames)-1], "sessions.py\", ")
			got = append(got, fmt.Sprintf("%s from %s with %d threads, destroyed %v", o.Type, line, len(o.Threads), o.Destroyed))
		}
		want := []string{
			"session from line 13 in <module> with 2 threads, destroyed true",
			"session from line 14 in <module> with 0 threads, destroyed true",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestHealthyPackagesRaiseNothing(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "--", packaged(t), testdata("healthy.py"))
		if run.Status != 0 || len(run.Report.Alarms()) > 0 {
			t.Errorf("status %d:\n%s", run.Status, run.Stderr)
		}
	})
}
