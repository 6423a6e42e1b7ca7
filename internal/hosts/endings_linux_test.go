package hosts

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
)

// ending is a function of endings.py, and the first finding that it must give. With no class it must raise nothing.
type ending struct {
	name, class string
	says        []string
}

var endings = []ending{
	{"looping_thread", "teardown-deadlock", []string{"Py_FinalizeEx", "no daemon", `"beat" (heartbeat)`}},
	{"counting_thread", "", nil},
	{"stuck_task", "teardown-deadlock", []string{"no daemon", "consume", "a queue"}},
	{"lock_of_a_daemon", "teardown-deadlock", []string{"Py_FinalizeEx", "__del__", "refresh"}},
	{"daemon_in_stdin", "used-after-shutdown", []string{"Py_FinalizeEx", "read_commands"}},
	{"join_holding_the_gil", "teardown-deadlock", []string{"stop_notifier", "notify", "GIL"}},
	{"pool_across_fork", "teardown-deadlock", []string{"ask", "fork", "helper_0"}},
	{"idle_worker", "", nil},
	{"serving_executor", "", nil},
	{"serving_worker", "", nil},
	{"lock_of_a_slow_worker", "", nil},
	{"crash_in_worker_cleanup", "crash-in-teardown", []string{"close_session"}},
	{"crash_while_awaited", "", nil},
}

// traceEnding runs a program that may hang. It allows more time if a busy machine kept it from getting stuck in good time.
func traceEnding(t *testing.T, args ...string) (run fixture.Traced) {
	t.Helper()
	for limit := 2 * time.Second; limit <= 32*time.Second; limit *= 2 {
		run = fixture.Trace(t, append([]string{"--timeout", limit.String()}, args...)...)
		if run.Report.Outcome.Kind != "timeout" || len(run.Report.Alarms()) > 0 {
			break
		}
	}
	return run
}

func checkFirst(t *testing.T, run fixture.Traced, class string, says ...string) {
	t.Helper()
	alarms := run.Report.Alarms()
	if len(alarms) == 0 || alarms[0].Class != class {
		t.Fatalf("want %s:\n%s", class, run.Stderr)
	}
	for _, part := range says {
		if !strings.Contains(alarms[0].Explanation()+alarms[0].Fix, part) {
			t.Errorf("the finding lacks %q:\n%s", part, run.Stderr)
		}
	}
}

// refusesLateLocks reports a Python that raises an exception where older ones wait for a stopped thread's lock.
func refusesLateLocks(t *testing.T, python string) bool {
	return strings.Contains(fixture.Run(t, python, "-c", "import sys; print(sys.version_info >= (3, 15))"), "True")
}

// TestEndings takes the back ends in turn, since the corpus has Python cases for both.
func TestEndings(t *testing.T) {
	backends := []string{"ptrace", "auto"}
	eachPython(t, func(t *testing.T, python string) {
		slices.Reverse(backends)
		for i, e := range endings {
			if e.name == "lock_of_a_daemon" && refusesLateLocks(t, python) {
				e.class = ""
			}
			args := []string{"--backend", backends[i%2], "--", python, testdata("endings.py"), e.name}
			t.Run(e.name, func(t *testing.T) {
				t.Parallel()
				if e.class != "" {
					checkFirst(t, traceEnding(t, args...), e.class, e.says...)
				} else if run := fixture.Trace(t, append([]string{"--timeout", "2s"}, args...)...); len(run.Report.Alarms()) > 0 {
					t.Errorf("a false alarm:\n%s", run.Stderr)
				}
			})
		}
	})
}

func TestStepsOfFinalisation(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		run := fixture.Trace(t, "--", python, testdata("endings.py"), "steps")
		var got []string
		for _, c := range root(t, run.Path).Shutdowns {
			for _, s := range c.Steps() {
				// Each step sleeps for 100 ms or more.
				if s.End-s.Start > 50*time.Millisecond && strings.Contains(c.Function.Symbol(), "Py_Finalize") {
					got = append(got, s.Function.Name())
				}
			}
		}
		want := []string{"the wait for non-daemon threads", "atexit functions", "the teardown of modules"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// testOf returns the test that the first finding of a run names.
func testOf(t *testing.T, run fixture.Traced) string {
	t.Helper()
	var report struct{ Findings []struct{ Test string } }
	printed := fixture.Run(t, fixture.Ortrace(t), "report", "--format", "json", run.Path)
	if err := json.Unmarshal([]byte(printed), &report); err != nil || len(report.Findings) == 0 {
		t.Fatalf("no finding (%v):\n%s", err, run.Stderr)
	}
	return report.Findings[0].Test
}

func TestPytest(t *testing.T) {
	pytest := []string{"--", packaged(t), "-B", "-m", "pytest", "-p", "no:cacheprovider", testdata("test_exits.py")}
	if run := fixture.Trace(t, append(pytest, "-k", "sums")...); run.Status != 0 || len(run.Report.Findings) > 0 {
		t.Errorf("status %d:\n%s", run.Status, run.Stderr)
	}
	if got, want := testOf(t, traceEnding(t, pytest...)), "test_exits.py::test_leaves_a_thread"; got != want {
		t.Errorf("the finding names the test %q, want %q", got, want)
	}
}

func TestGoogletest(t *testing.T) {
	program := fixture.Build(t, testdata("workers_test.cc"), "-lgtest", "-lgtest_main")
	if got, want := testOf(t, fixture.Trace(t, "--", program)), "Workers.forgets_to_join"; got != want {
		t.Errorf("the finding names the test %q, want %q", got, want)
	}
}

func TestAddonKeepsItsEnvironment(t *testing.T) {
	node, err := filepath.EvalSymlinks(fixture.Need(t, "node"))
	if err != nil {
		t.Fatal(err)
	}
	trace := func(flags ...string) fixture.Traced {
		built := fixture.Build(t, testdata("addon.c"), append(flags, "-shared", "-fPIC", "-I"+filepath.Join(node, "../../include/node"))...)
		if err := os.Rename(built, built+".node"); err != nil {
			t.Fatal(err)
		}
		return fixture.Trace(t, "--", node, "-r", built+".node", "-e", "0")
	}
	checkFirst(t, trace(), "used-after-shutdown", "FreeEnvironment", "forget_config", "napi_add_env_cleanup_hook")
	if run := trace("-DFIXED"); run.Status != 0 || len(run.Report.Alarms()) > 0 {
		t.Errorf("the fix gives status %d:\n%s", run.Status, run.Stderr)
	}
}
