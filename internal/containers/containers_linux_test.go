package containers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

// unshare returns the start of a command line that runs the rest in new pid and mount namespaces.
func unshare(t *testing.T) []string {
	t.Helper()
	fixture.NeedRoot(t)
	args := []string{fixture.Need(t, "unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"}
	if result := fixture.Exec(t, args[0], append(args[1:], "true")...); result.Status != 0 {
		fixture.Missing(t, "cannot make namespaces: "+result.Stderr)
	}
	return slices.Clip(args)
}

func wantChurn(t *testing.T, report fixture.Report, processes int) {
	t.Helper()
	c := report.Counts
	if c.Processes != processes || c.Threads != 200+processes || c.KeyDestructors != 800 || c.TLSDestructors != 200 || c.LostEvents != 0 || report.Outcome.String() != "exit0" {
		t.Errorf("got %+v, want %d processes with 200 more threads", report, processes)
	}
}

func TestOrtraceInsideAPIDNamespace(t *testing.T) {
	inside, churn := unshare(t), fixture.Workload(t, "churn.cc")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		path := filepath.Join(fixture.Dir(t), "run.ortrace")
		args := append(inside, fixture.Ortrace(t), "run", "--backend", backend, "-o", path, "sh", "-c", `echo $$; "$0" 100; "$0" 100; exit`, churn)
		result := fixture.Exec(t, args[0], args[1:]...)
		if result.Status != 0 {
			t.Fatalf("%+v", result)
		}
		wantChurn(t, fixture.ReadReport(t, path), 3)
		all := fixture.Events(t, path)
		first := all[slices.IndexFunc(all, func(e trace.Event) bool { return e.Where().PID != 0 })]
		if pid, _, _ := strings.Cut(result.Stdout, "\n"); fmt.Sprint(first.Where().PID) != pid {
			t.Errorf("the trace calls the shell %d, and the shell calls itself %s", first.Where().PID, pid)
		}
	})
}

func TestACommandThatMakesItsOwnNamespaces(t *testing.T) {
	inside, churn := unshare(t), fixture.Workload(t, "churn.cc")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		args := slices.Concat([]string{"--backend", backend, "--"}, inside, []string{churn, "200"})
		wantChurn(t, fixture.Trace(t, args...).Report, 2)
	})
}

// The kernel does not let a fault kill the first process of a pid namespace while it is ptraced.
func TestAFaultEndsTheFirstProcessOfANamespace(t *testing.T) {
	inside := unshare(t)
	program := fixture.Build(t, "testdata/fault.c")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		traced := fixture.Trace(t, slices.Concat([]string{"--backend", backend, "--timeout", "20s", "--"}, inside, []string{program})...)
		if traced.Report.Outcome.String() != "SIGSEGV" { // unshare dies as its child did.
			t.Errorf("got %+v", traced.Report)
		}
	})
}

// start runs a command until the test ends, and waits for a line of its output or, if stderr is set, its errors.
func start(t *testing.T, stderr bool, line string, args ...string) (*exec.Cmd, io.Closer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	if cmd.Stderr = w; !stderr {
		cmd.Stdout = w
	}
	stdin, _ := cmd.StdinPipe()
	err = cmd.Start()
	if w.Close(); err != nil {
		t.Fatal(err)
	}
	var seen []string
	for lines := bufio.NewScanner(r); lines.Scan(); seen = append(seen, lines.Text()) {
		if strings.Contains(lines.Text(), line) {
			return cmd, stdin
		}
	}
	t.Fatalf("%s ended without saying %q: %q", cmd, line, seen)
	return nil, nil
}

// container starts the tenant as process 1 of a container, from a file system that nothing outside can see.
func container(t *testing.T, args ...string) (pid string, cmd *exec.Cmd, stdin io.Closer) {
	t.Helper()
	inside, private := unshare(t), fixture.Dir(t)
	library := fixture.Build(t, "testdata/libtenant.c", "-shared", "-fPIC", "-Wl,-soname,libtenant")
	tenant := fixture.Build(t, "testdata/tenant.c", library, "-Wl,-rpath,"+private)
	// Outside, the library's path leads to a different file.
	if err := os.Link(tenant, filepath.Join(private, "libtenant")); err != nil {
		t.Fatal(err)
	}
	const script = `mount -t tmpfs none "$0" && mv "$1" "$2" "$0" && shift 2 && exec "$0/tenant" "$@"`
	cmd, stdin = start(t, false, "ready", slices.Concat(inside, []string{"sh", "-c", script, private, tenant, library}, args)...)
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		if stat, _ := os.ReadFile(path); strings.Contains(string(stat), "(tenant)") && strings.Fields(string(stat))[3] == fmt.Sprint(cmd.Process.Pid) {
			return filepath.Base(filepath.Dir(path)), cmd, stdin
		}
	}
	t.Fatal("the container has no first process")
	return "", nil, nil
}

// attachUntilExit traces the tenant from outside as its threads exit, and returns the trace's path.
func attachUntilExit(t *testing.T, backend string, args ...string) (path string, tids []string) {
	t.Helper()
	pid, tenant, stdin := container(t, args...)
	tasks, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, task := range tasks {
		tids = append(tids, task.Name())
	}
	path = filepath.Join(fixture.Dir(t), "attach.ortrace")
	ortrace, _ := start(t, true, "attached to process "+pid, fixture.Ortrace(t), "attach", "--backend", backend, "-o", path, pid)
	stdin.Close()
	if err := tenant.Wait(); (err != nil) != (len(args) > 0) {
		t.Errorf("the container ended with %v", err)
	}
	if err := ortrace.Wait(); err != nil {
		t.Fatalf("ortrace attach: %v", err)
	}
	return path, tids
}

func TestAttachFromOutside(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		path, tids := attachUntilExit(t, backend)
		if report := fixture.ReadReport(t, path); report.Counts.Threads != 3 || report.Counts.KeyDestructors != 2 || report.Outcome.String() != "exit0" {
			t.Errorf("got %+v", report)
		}
		var names []string
		for _, event := range fixture.Events(t, path) {
			switch e := event.(type) {
			case *trace.ThreadCreate:
				names = append(names, e.Routine.Name())
			case *trace.Call:
				if e.Kind == trace.KeyDestructor {
					names = append(names, e.Function.Name())
				}
			}
			if tid := event.Where().TID; tid != 0 && !slices.Contains(tids, fmt.Sprint(tid)) {
				t.Fatalf("%T has the id %d, and outside the threads are %v", event, tid, tids)
			}
		}
		if want := []string{"tenant_worker", "tenant_worker", "tenant_release", "tenant_release"}; !slices.Equal(names, want) {
			t.Errorf("got the routines and destructors %q, want %q", names, want)
		}
	})
}

func TestACrashInAContainerIsExplained(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		path, _ := attachUntilExit(t, backend, "abort")
		report := fixture.ReadReport(t, path)
		// Process 1 ignores its own SIGABRT, so abort goes on to a fault.
		if alarms := report.Alarms(); report.Outcome.Kind != "signal" || len(alarms) != 1 || !strings.Contains(alarms[0].Explanation(), "tenant_release") {
			t.Errorf("got %+v", report)
		}
	})
}

func TestSnapshotFromOutside(t *testing.T) {
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		pid, tenant, stdin := container(t)
		result := fixture.Exec(t, fixture.Ortrace(t), "snapshot", "--backend", backend, pid)
		if result.Status != 0 || !strings.Contains(result.Stdout, "tenant_worker") || !strings.Contains(result.Stdout, "tenant.c") {
			t.Errorf("got %+v", result)
		}
		if stdin.Close(); tenant.Wait() != nil {
			t.Errorf("the container ended with %v", tenant.ProcessState)
		}
	})
}
