//go:build amd64 || arm64

package prove

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

// verdict is what a report is to say.
type verdict struct {
	status int
	// finding is the first one's severity, confidence and class. It is empty if there is to be no error or warning.
	finding string
	// names are in the finding, or else in the account of a bug that is none.
	names []string
}

func (v verdict) check(t *testing.T, run fixture.Traced) {
	t.Helper()
	finding, text := "", run.Report.Prove.Account
	if alarms := run.Report.Alarms(); len(alarms) > 0 {
		finding, text = fmt.Sprint(alarms[0].Severity, " ", alarms[0].Confidence, " ", alarms[0].Class), alarms[0].Explanation()
	}
	missing := slices.DeleteFunc(slices.Clone(v.names), func(name string) bool { return strings.Contains(text, name) })
	if run.Status != v.status || finding != v.finding || len(missing) > 0 {
		t.Errorf("status %d and finding %q without %q, want %d and %q\n%s", run.Status, finding, missing, v.status, v.finding, run.Stderr)
	}
}

// says looks for a sentence in the text report, however that is wrapped.
func says(t *testing.T, run fixture.Traced, sentence string) {
	t.Helper()
	if !strings.Contains(strings.Join(strings.Fields(run.Stderr), " "), sentence) {
		t.Errorf("the report lacks %q:\n%s", sentence, run.Stderr)
	}
}

func prove(t *testing.T, args ...string) fixture.Traced {
	t.Helper()
	return fixture.Trace(t, append([]string{"--prove", "--backend", "ptrace"}, args...)...)
}

const (
	segv, abort, timeout = 139, 134, 124

	order    = "error proven static-order"
	shutdown = "error proven used-after-shutdown"
	survived = "warning proven used-after-shutdown"
	twice    = "error proven destroyed-twice"
)

var lostOnARM64 = map[string]string{
	"member": "the load of the null pointer overwrites the only register that said where it was",
	"jumped": "the call of a leaf leaves no return address on the stack",
}

func TestProve(t *testing.T) {
	bugs := fixture.Build(t, "testdata/bugs.cc")
	for _, c := range []struct {
		args string
		verdict
		// run is the one whose trace is kept.
		run, runs int
	}{
		{"healthy", verdict{}, 1, 2},
		{"healthy crowded", verdict{}, 1, 2},
		{"order", verdict{segv, order, []string{"sink_close", "last_line", "16 bytes", "held in sink"}}, 2, 2},
		{"order crowded", verdict{segv, order, []string{"sink_close", "last_line"}}, 2, 2},
		{"handled", verdict{3, order, []string{"sink_close", "last_line"}}, 2, 2},
		{"child", verdict{0, shutdown, []string{"sink_close", "last_line"}}, 2, 2},
		{"survived", verdict{0, "warning proven static-order", []string{"sink_close", "count_lines"}}, 2, 2},
		{"twice", verdict{abort, "error proven destroyed-twice", []string{"sink_close", "again"}}, 2, 2},
		{"twice crowded", verdict{abort, "error proven destroyed-twice", []string{"sink_close", "again"}}, 2, 2},
		{"dead-thread", verdict{segv, "error proven tls-after-destroy", []string{"~Scratch", "last_line"}}, 2, 2},
		{"method", verdict{segv, shutdown, []string{"plugin_destroy", "plugin_run"}}, 2, 2},
		{"member", verdict{segv, shutdown, []string{"link_shutdown", "cleared", "link_send", "link_new"}}, 3, 3},
		{"jumped", verdict{0, survived, []string{"plugin_unload", "seems to be plugin_finish"}}, 3, 3},
		{"deep", verdict{segv, shutdown, []string{"server_shutdown", "sink_rotate", "last_line"}}, 3, 3},
		{"members", verdict{0, survived, []string{"Service::~Service ran Pool::~Pool before Lease::~Lease"}}, 2, 2},
		{"unmapped", verdict{segv, "error suspected used-after-shutdown", []string{"table_close", "unmapped", "peek"}}, 3, 3},
		{"static-child", verdict{abort, twice, []string{"~Owner", "first_child", "a static"}}, 2, 2},
		{"local-child", verdict{abort, twice, []string{"~Owner", "on the stack", "own_a_local"}}, 2, 2},
		{"member-child", verdict{abort, twice, []string{"~Owner", "middle of a block of 32 bytes"}}, 2, 2},
		{"flag", verdict{abort, order, []string{"engine_stop", "running", "engine_step"}}, 2, 2},

		// The first use of freed memory is harmless, and must not be blamed for the crash that follows.
		{"two-bugs", verdict{segv, order, []string{"sink_forget", "last_line"}}, 3, 3},
		// Without --prove, the blame falls on a handler whose code can clear the pointer.
		{"withdrawn", verdict{segv, "error proven crash-in-teardown", []string{"sink_forget"}}, 2, 2},
		{"count", verdict{abort, "error suspected static-order", nil}, 1, 2},
		{"ordinary", verdict{segv, "", []string{"sink_rotate", "last_line"}}, 2, 2},
		{"ordinary-survived", verdict{0, "", []string{"sink_rotate", "count_lines"}}, 1, 2},
		{"ordinary-static", verdict{abort, "", []string{"discard", "first_child"}}, 2, 2},
		{"ordinary-unmapped", verdict{segv, "", []string{"table_shrink", "peek"}}, 3, 3},
		{"ordinary-temporary", verdict{0, "", []string{"dangling_string", "peek"}}, 1, 2},
		{"once", verdict{segv, "error proven crash-in-teardown", nil}, 1, 6},
	} {
		t.Run(c.args, func(t *testing.T) {
			if reason := lostOnARM64[c.args]; reason != "" && runtime.GOARCH == "arm64" {
				t.Skip(reason)
			}
			run := prove(t, append([]string{bugs}, strings.Fields(c.args)...)...)
			c.check(t, run)
			if got := run.Report.Prove; got.Run != c.run || got.Runs != c.runs {
				t.Errorf("kept run %d of %d, want %d of %d\n%s", got.Run, got.Runs, c.run, c.runs, run.Stderr)
			}
		})
	}

	t.Run("a hang on a poisoned mutex", func(t *testing.T) {
		run := prove(t, "--timeout", "1500ms", bugs, "mutex", "crowded")
		verdict{timeout, shutdown, []string{"queue_stop", "queue_push", "waiting on a mutex"}}.check(t, run)
	})
	t.Run("the output and the outcome are the first run's", func(t *testing.T) {
		run := prove(t, bugs, "survived")
		if run.Stdout != "once\n" || run.Report.Outcome.String() != "exit0" {
			t.Errorf("output %q and outcome %s", run.Stdout, run.Report.Outcome)
		}
		says(t, run, "The command exited with status 0. In run 2")
	})
	t.Run("a failure that does not come back", func(t *testing.T) {
		says(t, prove(t, bugs, "once"), "the failure did not come back")
	})
	t.Run("an unproven crash suggests it", func(t *testing.T) {
		report := fixture.Exec(t, fixture.Ortrace(t), "report", fixture.Trace(t, bugs, "withdrawn").Path).Stdout
		if want := "ortrace run --prove -- " + bugs + " withdrawn\n"; !strings.HasSuffix(report, want) {
			t.Errorf("the report does not end with %q:\n%s", want, report)
		}
	})
	t.Run("under jemalloc", func(t *testing.T) {
		const jemalloc = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"
		if _, err := os.Stat(jemalloc); err != nil {
			fixture.Missing(t, "libjemalloc2 is not installed")
		}
		t.Setenv("LD_PRELOAD", jemalloc)
		// jemalloc leaves a freed block as it was, so the first run survives.
		verdict{0, "warning proven static-order", []string{"sink_close", "last_line"}}.check(t, prove(t, bugs, "order"))
	})
	t.Run("as another user", func(t *testing.T) {
		fixture.NeedRoot(t)
		verdict{segv, order, []string{"sink_close"}}.check(t, prove(t, "--user", "nobody", bugs, "order"))
	})
	t.Run("to a pipe", func(t *testing.T) {
		path := filepath.Join(fixture.Dir(t), "piped.ortrace")
		fixture.Exec(t, "sh", "-c", `"$0" run -q --prove -o /dev/stdout "$1" order | cat >"$2"`, fixture.Ortrace(t), bugs, path)
		verdict{0, order, []string{"sink_close"}}.check(t, fixture.Traced{Report: fixture.ReadReport(t, path)})
	})
}

func TestOnlyTheLastRepeatIsObserved(t *testing.T) {
	log := filepath.Join(fixture.Dir(t), "log")
	prove(t, "--repeat", "3", "sh", "-c", `echo "${LD_PRELOAD:+observed}." >>"$0"`, log)
	if got, _ := os.ReadFile(log); string(got) != ".\n.\n.\nobserved.\n" {
		t.Errorf("the runs wrote %q", got)
	}
}

// A static program cannot be given the library, but its writes are still watched.
func TestAStaticProgram(t *testing.T) {
	static := fixture.Build(t, "testdata/cleared.c", "-static")
	run := prove(t, static)
	verdict{segv, order, []string{"drop_name", "print_name"}}.check(t, run)
	says(t, run, "were not observed, as it is linked statically")
}

func TestA32BitProgram(t *testing.T) {
	fixture.NeedM32(t)
	run := prove(t, fixture.Build(t, "testdata/cleared.c", "-m32"))
	verdict{segv, order, []string{"drop_name", "print_name"}}.check(t, run)
	says(t, run, "as it is a 32-bit program")
}
