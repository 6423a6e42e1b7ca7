package harmless

// These tests are about failures that must not pass for being traced.

import (
	"os"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
)

func TestEveryChildOfAWorkerIsSeenToCrash(t *testing.T) {
	program := fixture.Build(t, "testdata/crashing_children.c")
	eachBackend(t, func(t *testing.T, backend string) {
		for _, how := range [][]string{{"spawn"}, {"spawn", "late"}, {"exec", "late"}, {"fork", "late"}} {
			args, path := ortrace(t, "run", backend, append([]string{"--fail-on", "error", program}, how...)...)
			status, output := as(t, backend, args...).finish()
			report, crashes := fixture.ReadReport(t, path), 0
			for _, finding := range report.Findings {
				crashes += finding.Count
			}
			if status != 123 || crashes != 10 || len(report.Gaps) > 0 {
				t.Errorf("%s: status %d, %d crashes, gaps %v\n%s", how, status, crashes, report.Gaps, output)
			}
		}
	})
}

func TestLeaksAreStillFound(t *testing.T) {
	for _, flags := range [][]string{{"-fsanitize=address"}, {"-fsanitize=address", "-static-libasan"}} {
		program := fixture.Build(t, "testdata/leaky.c", flags...)
		for _, args := range [][]string{{program}, {program, "leak"}, {program, "early"}, {program, "thread"}} {
			want, output := command(t, args...).start().finish()
			if leaks := len(args) > 1; leaks != (want != 0) || leaks != strings.Contains(output, "detected memory leaks") {
				fixture.Missing(t, "LeakSanitizer does not work here: "+output)
			}
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				line, path := ortrace(t, "run", backend, args...)
				status, got := as(t, backend, line...).finish()
				if status != want || strings.Contains(got, "detected memory leaks") != (want != 0) {
					t.Errorf("%s %s: status %d, want %d:\n%s", flags, args[1:], status, want, got)
				}
				// It is let go no sooner than it has to be.
				seen := false
				for _, call := range eventsOf[*trace.Call](path) {
					seen = seen || call.Function.Symbol() == "last_words"
				}
				if seen != strings.Contains(got, "handler") {
					t.Errorf("%s %s: the exit handler was seen: %v", flags, args[1:], seen)
				}
			})
		}
	}
}

func TestAProgramKeepsThePrivilegesOfItsFile(t *testing.T) {
	fixture.NeedRoot(t)
	for mode, option := range map[os.FileMode]string{os.ModeSetuid: "-u", os.ModeSetgid: "-g"} {
		id := fixture.Dir(t) + "/id"
		fixture.Run(t, "install", "-o", "12345", "-g", "12345", fixture.Need(t, "id"), id)
		if err := os.Chmod(id, 0o755|mode); err != nil {
			t.Fatal(err)
		}
		if _, output := as(t, "ptrace", id, option).finish(); output != "12345\n" {
			fixture.Missing(t, "the file system does not grant privileges")
		}
		for _, command := range [][]string{{id, option}, {"sh", "-c", id + " " + option + "; true"}} {
			args, path := ortrace(t, "run", "ptrace", command...)
			status, output := as(t, "ptrace", args...).finish()
			if gaps := eventsOf[*trace.Gap](path); status != 0 || output != "12345\n" || len(gaps) != 1 {
				t.Errorf("%s: status %d, output %q, gaps %v", command, status, output, gaps)
			}
		}
	}
}

func TestDebuggersWorkAsChildren(t *testing.T) {
	program := fixture.Build(t, "testdata/crashing_children.c", "-g")
	for want, line := range map[string][]string{
		"count_exit ()":         {"gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", program},
		"killed by SIGSEGV +++": {"strace", "-f", "-e", "trace=none", program},
	} {
		fixture.Need(t, line[0])
		fixture.EachBackend(t, func(t *testing.T, backend string) {
			args, _ := ortrace(t, "run", backend, line...)
			if _, output := as(t, backend, args...).finish(); !strings.Contains(output, want) {
				t.Errorf("%s printed:\n%s", line[0], output)
			}
		})
	}
}

func TestAGateThatCouldNotSeeFails(t *testing.T) {
	// The kernel closes the memory of a program that may be run but not read.
	unreadable := fixture.Dir(t) + "/true"
	fixture.Run(t, "install", "-m", "111", fixture.Need(t, "true"), unreadable)
	for _, c := range []struct {
		command []string
		want    int
	}{
		{[]string{unreadable}, 0},
		{[]string{"--fail-on", "error", unreadable}, 125},
		{[]string{"--fail-on", "error", "sh", "-c", unreadable + "; true"}, 0},
	} {
		args, path := ortrace(t, "run", "ptrace", c.command...)
		status, output := as(t, "ptrace", args...).finish()
		if status != c.want || strings.Contains(output, "cannot pass what it did not see") != (c.want != 0) {
			t.Errorf("%s: status %d:\n%s", c.command, status, output)
		}
		if later := fixture.Exec(t, args[0], "report", "--fail-on", "error", path); c.want != 0 && later.Status != c.want {
			t.Errorf("the report of the trace ended with %d", later.Status)
		}
	}
}

func TestDeletedProgramsAreReleased(t *testing.T) {
	fixture.NeedRoot(t)
	// The small program is read whole, and the large one as its names are needed, which ortrace may be slow to do.
	const job = `mkdir disk; mount -t tmpfs -o size=64m disk disk; ulimit -n 192; exec "$@" sh -ec '
		for i in $(seq 100); do cp /bin/true disk/$i; head -c 1M /dev/zero >>disk/$i; disk/$i; rm disk/$i; done
		cp /bin/true disk/large; head -c 8M /dev/zero >>disk/large; disk/large; rm disk/large
		until test $(stat -f -c %f disk) = $(stat -f -c %b disk); do sleep 0.01; done'`
	eachBackend(t, func(t *testing.T, backend string) {
		args, path := ortrace(t, "run", backend)
		status, output := as(t, "root", append([]string{fixture.Need(t, "unshare"), "-m", "sh", "-ec", job, "sh"}, args...)...).finish()
		if gaps := fixture.ReadReport(t, path).Gaps; status != 0 || len(gaps) > 0 {
			t.Errorf("status %d, gaps %v:\n%s", status, gaps, output)
		}
	})
}
