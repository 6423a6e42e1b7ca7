package stopping

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func client(t *testing.T, flags ...string) string {
	t.Helper()
	library := fixture.Build(t, "testdata/store.cc", append(flags, "-shared", "-fPIC")...)
	return fixture.Build(t, "testdata/client.cc", append(flags, library)...)
}

func callsOf(p *timeline.Process, function string) []*timeline.ShutdownCall {
	return slices.DeleteFunc(slices.Clone(p.Shutdowns), func(c *timeline.ShutdownCall) bool { return c.Function.Symbol() != function })
}

func hasGap(run fixture.Traced, text string) bool {
	return slices.ContainsFunc(run.Report.Gaps, func(g fixture.Gap) bool { return strings.Contains(g.Text, text) })
}

func TestShutdownCalls(t *testing.T) {
	t.Parallel()
	for _, bits := range []string{"-m64", "-m32"} {
		t.Run(bits, func(t *testing.T) {
			t.Parallel()
			if bits == "-m32" {
				fixture.NeedM32(t)
			}
			program := client(t, bits)
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				p, run := root(t, "--backend", backend, "--shutdown-func", "wind_down", "--shutdown-func", "no_such", "--", program)
				checkCalls(t, p)
				if len(run.Report.Gaps) != 2 || !hasGap(run, "row_close was called too often") || !hasGap(run, "function named no_such") {
					t.Errorf("the gaps are %+v", run.Report.Gaps)
				}
			})
		})
	}
}

func checkCalls(t *testing.T, p *timeline.Process) {
	t.Helper()
	for function, least := range map[string]time.Duration{"store_shutdown": 50 * time.Millisecond, "app::wind_down": 10 * time.Millisecond} {
		calls := callsOf(p, function)
		if len(calls) != 1 {
			t.Fatalf("%d calls of %s, want 1", len(calls), function)
		}
		c := calls[0]
		if caller := c.Stack.Locations[1].Symbol(); !c.Finished || c.End-c.Time < least || caller != "main" || c.Parent != nil {
			t.Errorf("%s was called by %s for %v, inside %+v", function, caller, c.End-c.Time, c.Parent)
		}
		if before, in := p.Main().At(c.Time-1).Phase, p.Main().At(c.Time).Phase; before != timeline.Running || in != timeline.Shutdown {
			t.Errorf("the phase went from %v to %v at %s", before, in, function)
		}
	}
	rows := callsOf(p, "row_close")
	if len(rows) == 0 || len(rows) > 24 || slices.ContainsFunc(rows, (*timeline.ShutdownCall).Teardown) {
		t.Errorf("%d of 1,000 calls of row_close were recorded, want a few and none as teardown", len(rows))
	}
	if thrown := callsOf(p, "index_close"); len(thrown) != 1 || !thrown[0].Finished || thrown[0].End != thrown[0].Time {
		t.Errorf("the call that an exception ended is %+v, want one that takes no time", thrown)
	}
	if n := len(callsOf(p, "store_is_closed")); n > 0 {
		t.Errorf("a question was recorded as %d shutdown calls", n)
	}
}

func TestAShutdownCallThatEndsInAJumpLastsWhileThatDoes(t *testing.T) {
	t.Parallel()
	program := client(t)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "--timeout", "2s", "--", program, "hang")
		p := timeline.Fold(fixture.Events(t, run.Path)...).Root()
		c := p.Main().ShutdownAt(p.Final().Time)
		if c == nil || c.Function.Symbol() != "worker_stop" || p.Final().Of(p.Main()).Phase != timeline.Shutdown {
			t.Errorf("main is in %+v at the time-out, want worker_stop\n%s", c, run.Stderr)
		}
	})
}

func TestTwoBugsInAStrippedLibraryAreTwoFindings(t *testing.T) {
	t.Parallel()
	library := fixture.Build(t, "testdata/statics.cc", "-DLIBRARY", "-shared", "-fPIC", "-s")
	program := fixture.Build(t, "testdata/statics.cc", library)
	fingerprints := map[string]bool{}
	for _, which := range []string{"reads", "writes"} {
		run := fixture.Trace(t, "--timeout", "60s", "--", program, which)
		found := run.Report.Findings
		if len(found) != 1 || found[0].Class != "static-order" || !strings.Contains(found[0].Summary, "the static made by count_"+which) {
			t.Fatalf("%s:\n%s", which, run.Stderr)
		}
		fingerprints[found[0].Fingerprint] = true
	}
	if len(fingerprints) != 2 {
		t.Errorf("the fingerprints are %v, want two", fingerprints)
	}
}

// The allocator is no library of the program's: its calls are not shutdown calls, and its frames are not blamed.
func TestOtherAllocators(t *testing.T) {
	t.Parallel()
	for name, class := range map[string]string{"worker_holds_vector_element": "thread-outlives-statics", "lazy_logger_order": "static-order"} {
		dir := fixture.Dir(t)
		fixture.Run(t, "sh", fixture.Path("testdata", "cases", name, "build.sh"), dir)
		for _, allocator := range []string{"libtcmalloc_minimal.so.4", "libmimalloc.so.2", "libjemalloc.so.2"} {
			t.Run(name+"/"+allocator, func(t *testing.T) {
				preload := []string{"LD_PRELOAD=" + allocator, filepath.Join(dir, "bad")}
				if fixture.Exec(t, "env", preload[0], "true").Stderr != "" {
					fixture.Missing(t, allocator+" is not installed")
				}
				run := fixture.Trace(t, append([]string{"--timeout", "60s", "--", "env"}, preload...)...)
				// jemalloc leaves a free block as it was, so the program may survive.
				if survived := run.Status == 0 && allocator == "libjemalloc.so.2"; survived != (len(run.Report.Alarms()) == 0) {
					t.Fatalf("status %d\n%s", run.Status, run.Stderr)
				} else if !survived && run.Report.Findings[0].Class != class {
					t.Errorf("want %s\n%s", class, run.Stderr)
				}
				for _, event := range fixture.Events(t, run.Path) {
					if call, ok := event.(*trace.Shutdown); ok {
						t.Errorf("%s was recorded as a shutdown call", call.Function.Symbol())
					}
				}
			})
		}
	}
}
