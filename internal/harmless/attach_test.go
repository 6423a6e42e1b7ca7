package harmless

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// attach returns once the probes are in place, which the gap of a late join follows.
func attach(t *testing.T, backend string, target *process) (*process, string) {
	t.Helper()
	return attachTo(t, backend, 1, target.pid())
}

func ready(t *testing.T, backend, program string) *process {
	t.Helper()
	target := as(t, backend, program)
	target.expect("ready")
	return target
}

// codeOf returns the executable pages of a process's files.
func codeOf(t *testing.T, pid string) (code []byte) {
	t.Helper()
	maps, _ := os.ReadFile("/proc/" + pid + "/maps")
	memory, err := os.Open("/proc/" + pid + "/mem")
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x r-xp", &start, &end); err == nil && strings.Contains(line, "/") {
			pages := make([]byte, end-start)
			if _, err := memory.ReadAt(pages, start); err != nil {
				t.Fatal(err)
			}
			code = append(code, pages...)
		}
	}
	return code
}

func TestAttachNamesLaterDestructors(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	eachBackend(t, func(t *testing.T, backend string) {
		target := ready(t, backend, program)
		tracer, path := attach(t, backend, target)
		target.finishIntact()
		if status, output := tracer.finish(); status != 0 {
			t.Fatalf("status %d:\n%s", status, output)
		}
		var names string
		for _, call := range eventsOf[*trace.Call](path) {
			names += call.Function.Symbol() + " "
		}
		for _, created := range eventsOf[*trace.ThreadCreate](path) {
			names += created.Routine.Symbol() + " "
		}
		for name, want := range map[string]int{"release_cache": 3, "~Scratch": 3, "write_summary": 1, "serve_requests": 3} {
			if got := strings.Count(names, name); got != want {
				t.Errorf("%s is named %d times, want %d, in %s", name, got, want, names)
			}
		}
	})
}

func TestAttachAfterLeaderExited(t *testing.T) {
	target := ready(t, "ptrace", fixture.Build(t, "testdata/leader_exit.c"))
	tracer, path := attach(t, "ptrace", target)
	status, _ := target.finish()
	tracer.wait()
	if report := fixture.ReadReport(t, path); status != 4 || report.Counts.KeyDestructors != 5 || report.Outcome.String() != "exit4" {
		t.Errorf("status %d, report %+v", status, report)
	}
}

func TestAttachInTheMiddleOfAnExec(t *testing.T) {
	program := fixture.Build(t, "testdata/exec_loop.c")
	for name, command := range map[string][]string{"main": {program}, "thread": {program, "thread"}} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, backend string) {
				target := as(t, backend, command...)
				for range map[string]int{"ebpf": 2, "ptrace": 20}[backend] {
					args, _ := ortrace(t, "attach", backend, "--duration", "1ms", target.pid())
					if status, output := as(t, backend, args...).finish(); status != 0 {
						t.Fatalf("status %d:\n%s", status, output)
					}
				}
				target.finishIntact()
			})
		})
	}
}

// TestAttachCycles makes 20 cycles, or the 200 of ORTRACE_LONG=1.
func TestAttachCycles(t *testing.T) {
	server, cycles := fixture.Build(t, "testdata/server.c"), 20
	if os.Getenv("ORTRACE_LONG") != "" {
		cycles = 200
	}
	eachBackend(t, func(t *testing.T, backend string) {
		target := ready(t, backend, server)
		before := codeOf(t, target.pid())
		for i := range cycles {
			args, _ := ortrace(t, "attach", backend, "--duration", fmt.Sprintf("%dms", 1+i%20), target.pid())
			if status, output := as(t, backend, args...).finish(); status != 0 {
				t.Fatalf("cycle %d ended with %d:\n%s\nThe target said:\n%s", i, status, output, target)
			}
		}
		eventually(t, "the code is as it was", func() bool { return bytes.Equal(codeOf(t, target.pid()), before) })
		target.finishIntact()
	})
}

func TestTargetOutlivesKilledOrtrace(t *testing.T) {
	server := fixture.Build(t, "testdata/server.c")
	eachBackend(t, func(t *testing.T, backend string) {
		target := ready(t, backend, server)
		before := codeOf(t, target.pid())
		tracer, _ := attach(t, backend, target)
		if bytes.Equal(codeOf(t, target.pid()), before) {
			t.Error("no probe is in place")
		}
		_ = tracer.Process.Kill()
		eventually(t, "the target is let go", func() bool {
			return statusOf(target.pid(), "TracerPid") == "0" && bytes.Equal(codeOf(t, target.pid()), before)
		})
		target.finishIntact()
	})
}

func TestSnapshotLeavesTheTargetAsItWas(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	eachBackend(t, func(t *testing.T, backend string) {
		target := ready(t, backend, program)
		for _, state := range []string{"S (sleeping)", "T (stopped)"} {
			settled := func() bool { return statusOf(target.pid(), "State") == state }
			eventually(t, "the target is "+state, settled)
			args, path := ortrace(t, "snapshot", backend, target.pid())
			status, output := as(t, backend, args...).finish()
			if threads := eventsOf[*trace.ThreadCapture](path); status != 0 || len(threads) != 4 {
				t.Errorf("status %d and %d threads:\n%s", status, len(threads), output)
			}
			eventually(t, "the target is "+state+" again", settled)
			_ = target.Process.Signal(unix.SIGSTOP)
		}
		_ = target.Process.Signal(unix.SIGCONT)
		target.finishIntact()
	})
}

func TestBadTargets(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	refuses := func(t *testing.T, backend, pid, why string) {
		t.Helper()
		for _, verb := range []string{"attach", "snapshot"} {
			args, _ := ortrace(t, verb, backend, pid)
			if status, output := as(t, backend, args...).finish(); status != 125 || !strings.Contains(output, why) || strings.Count(output, "\n") != 1 {
				t.Errorf("%s: got %d and %q, want 125 and one line with %q", verb, status, output, why)
			}
		}
	}
	eachBackend(t, func(t *testing.T, backend string) {
		refuses(t, backend, "4194305", "no such process")

		target := ready(t, backend, program)
		tasks, _ := os.ReadDir("/proc/" + target.pid() + "/task")
		other := slices.IndexFunc(tasks, func(task os.DirEntry) bool { return task.Name() != target.pid() })
		refuses(t, backend, tasks[other].Name(), "is a thread of process "+target.pid())

		debugged := ready(t, "ptrace", program)
		attach(t, "ptrace", debugged)
		refuses(t, backend, debugged.pid(), "already being debugged")
		debugged.finishIntact()

		target.input.Close()
		eventually(t, "the target has exited", func() bool {
			return statusOf(target.pid(), "State") == "Z (zombie)" && statusOf(target.pid(), "Threads") == "1"
		})
		refuses(t, backend, target.pid(), "is a zombie")
		target.finishIntact()
	})
	t.Run("another user", func(t *testing.T) {
		fixture.NeedRoot(t)
		target := ready(t, "root", program)
		refuses(t, "ptrace", target.pid(), "belongs to another user")
		target.finishIntact()
	})
}

// joinsOrComesTooLate runs a verb on a target that is about to exit with 0.
func joinsOrComesTooLate(t *testing.T, verb, backend string, target *process) {
	t.Helper()
	args, _ := ortrace(t, verb, backend, target.pid())
	status, output := as(t, backend, args...).finish()
	if status != 0 && (status != 125 || !strings.Contains(output, "is a zombie") && !strings.Contains(output, "exited during the attach")) {
		t.Errorf("%s ended with %d: %s", verb, status, output)
	}
	if status, _ := target.finish(); status != 0 {
		t.Errorf("the target ended with %d", status)
	}
}

// The target ends a little later each time, so that some attaches come too late, some in time and some between.
func TestTargetExitsDuringAttach(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		for i := range 12 {
			joinsOrComesTooLate(t, "attach", backend, as(t, backend, "sleep", fmt.Sprintf("0.%03d", 4*i)))
		}
	})
}

// Such a process can still be seized, and its end is all that it will ever report.
func TestTargetIsPastItsLastStop(t *testing.T) {
	program := fixture.Build(t, "testdata/slow_exit.c")
	eachBackend(t, func(t *testing.T, backend string) {
		for _, verb := range []string{"attach", "snapshot"} {
			joinsOrComesTooLate(t, verb, backend, ready(t, backend, program))
		}
	})
}
