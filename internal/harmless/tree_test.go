package harmless

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

func (p *process) nextPID() string {
	p.t.Helper()
	p.expect("pid ")
	return p.expect("\n")
}

// family returns a server and the pids of its four processes.
func family(t *testing.T, backend, program string) (server *process, pids []string) {
	t.Helper()
	server = as(t, backend, program)
	for range 4 {
		pids = append(pids, server.nextPID())
	}
	return server, pids
}

// attachTo returns once ortrace has joined a number of processes.
func attachTo(t *testing.T, backend string, processes int, args ...string) (*process, string) {
	t.Helper()
	args, path := ortrace(t, "attach", backend, args...)
	tracer := as(t, backend, args...)
	awaitJoins(t, tracer, path, processes)
	return tracer, path
}

func awaitJoins(t *testing.T, tracer *process, path string, processes int) {
	t.Helper()
	eventually(t, "ortrace has joined every process", func() bool {
		if output := tracer.String(); strings.Contains(output, endOfOutput) {
			t.Fatalf("ortrace ended:\n%s", output)
		}
		joins := slices.DeleteFunc(eventsOf[*trace.Gap](path), func(g *trace.Gap) bool { return g.Kind != trace.GapLate })
		return len(joins) >= processes
	})
}

func wantCrashes(t *testing.T, tracer *process, path string, processes, crashes int) {
	t.Helper()
	if status, output := tracer.finish(); status != 0 {
		t.Fatalf("status %d:\n%s", status, output)
	}
	report, found := fixture.ReadReport(t, path), 0
	for _, f := range report.Alarms() {
		if strings.Contains(f.Explanation(), "flush_counters") {
			found += f.Count
		}
	}
	if report.Counts.Processes != processes || found != crashes {
		t.Errorf("got %d crashes, want %d among %d processes: %+v", found, crashes, processes, report)
	}
}

func TestAttachTakesTheTree(t *testing.T) {
	program := fixture.Build(t, "testdata/family.c")
	eachBackend(t, func(t *testing.T, backend string) {
		first, pids := family(t, backend, program)
		second, _ := family(t, backend, program)
		// A worker is named before its server, as pidof has it.
		worker := pids[slices.IndexFunc(pids, func(pid string) bool { return pid != first.pid() })]
		tracer, path := attachTo(t, backend, 8, worker+" "+first.pid(), second.pid())
		first.finishIntact()
		second.finishIntact()
		wantCrashes(t, tracer, path, 8, 2)
		starts := eventsOf[*trace.ProcessStart](path)
		orphans := slices.DeleteFunc(slices.Clone(starts), func(s *trace.ProcessStart) bool { return s.Parent != 0 })
		if starts[0].PID != first.Process.Pid || len(orphans) > 3 {
			t.Errorf("the root is %d, want %s, and %d processes have no parent", starts[0].PID, first.pid(), len(orphans))
		}
	})
}

func TestSnapshotTakesTheTree(t *testing.T) {
	program := fixture.Build(t, "testdata/family.c")
	eachBackend(t, func(t *testing.T, backend string) {
		server, _ := family(t, backend, program)
		for flag, want := range map[string]int{"--no-children=false": 4, "--no-children": 1} {
			args, path := ortrace(t, "snapshot", backend, flag, server.pid())
			status, output := as(t, backend, args...).finish()
			if got := len(eventsOf[*trace.Capture](path)); status != 0 || got != want {
				t.Errorf("%s: status %d and %d processes, want %d:\n%s", flag, status, got, want, output)
			}
		}
		server.finishIntact()
	})
}

func TestAWorkerThatCannotBeTracedIsNamed(t *testing.T) {
	server, pids := family(t, "ptrace", fixture.Build(t, "testdata/family.c"))
	worker := pids[slices.IndexFunc(pids, func(pid string) bool { return pid != server.pid() })]
	attachTo(t, "ptrace", 1, "--no-children", worker)
	tracer, path := attachTo(t, "ptrace", 3, server.pid())
	server.finishIntact()
	tracer.wait()
	named := func(g fixture.Gap) bool { return strings.Contains(g.Text, "(pid "+worker+") is not traced") }
	if report := fixture.ReadReport(t, path); report.Counts.Processes != 3 || !slices.ContainsFunc(report.Gaps, named) {
		t.Errorf("got %+v", report)
	}
}

func TestOrtraceLeavesItselfOut(t *testing.T) {
	args, path := ortrace(t, "snapshot", "ptrace")
	status, output := as(t, "root", append([]string{"sh", "-c", `"$@" $$; exit`, "sh"}, args...)...).finish()
	if strings.Contains(output, "Yama") {
		t.Skip("a child may not trace its parent here")
	}
	if starts := eventsOf[*trace.ProcessStart](path); status != 0 || len(starts) != 1 {
		t.Errorf("status %d and %d processes:\n%s", status, len(starts), output)
	}
}

// newCgroup makes a control group below the test's own, and returns its directory.
func newCgroup(t *testing.T) string {
	t.Helper()
	fixture.NeedRoot(t)
	own, _ := os.ReadFile("/proc/self/cgroup")
	_, name, _ := strings.Cut("\n"+string(own), "\n0::")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		parent := filepath.Join(mount, strings.TrimSpace(name))
		if _, err := os.Stat(filepath.Join(parent, "cgroup.controllers")); err != nil {
			continue
		}
		if dir := filepath.Join(parent, "ortrace-test-"+rand.Text()); os.Mkdir(dir, 0o755) == nil {
			t.Cleanup(func() { eventually(t, "the control group is gone", func() bool { return os.Remove(dir) == nil }) })
			return dir
		}
	}
	fixture.Missing(t, "no control group of version 2 can be made")
	return ""
}

func TestAttachToAControlGroup(t *testing.T) {
	program := fixture.Build(t, "testdata/family.c")
	eachBackend(t, func(t *testing.T, backend string) {
		group := newCgroup(t)
		enter := func() *process {
			server, pids := family(t, backend, program)
			for _, pid := range pids {
				if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte(pid), 0); err != nil {
					t.Fatal(err)
				}
			}
			return server
		}
		first := enter()
		bystander, _ := family(t, backend, program)
		tracer, path := attachTo(t, backend, 4, "--cgroup", group)
		newcomer := enter()
		awaitJoins(t, tracer, path, 8)
		first.finishIntact()
		bystander.finishIntact()
		newcomer.finishIntact()
		wantCrashes(t, tracer, path, 8, 2)
	})
}

func TestDaemons(t *testing.T) {
	program := fixture.Build(t, "testdata/family.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, path := ortrace(t, "run", backend, program, "daemon")
		tracer := as(t, backend, args...)
		daemon := tracer.nextPID()
		status := tracer.wait()
		pid, _ := strconv.Atoi(daemon)
		_ = unix.Kill(pid, unix.SIGKILL)
		if said := notes(path); status != 0 || !strings.Contains(said, "left family (pid "+daemon+") running") {
			t.Errorf("status %d, and the notes are:\n%s", status, said)
		}

		args, path = ortrace(t, "run", backend, "--wait-all", program, "daemon")
		tracer = as(t, backend, args...)
		tracer.nextPID()
		eventually(t, "the command has ended", func() bool { return len(eventsOf[*trace.ProcessExit](path)) > 0 })
		_ = tracer.Process.Signal(unix.SIGTERM)
		wantCrashes(t, tracer, path, 2, 1)
		if said := notes(path); strings.Contains(said, "daemonises") {
			t.Errorf("the notes are:\n%s", said)
		}

		args, _ = ortrace(t, "run", backend, "--wait-all", "--timeout", "300ms", program, "daemon")
		if status, output := as(t, backend, args...).finish(); status != 124 {
			t.Errorf("a daemon that timed out gave %d:\n%s", status, output)
		}
	})
}
