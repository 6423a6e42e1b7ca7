package harmless

// These tests keep docs/side-effects.md true: what it lists happens, on the back ends that it names.

import (
	"strings"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
)

func TestWhatAProgramCanSee(t *testing.T) {
	program := fixture.Build(t, "testdata/looking.c", "-ldl")
	if _, got := command(t, program).start().finish(); got != "" {
		t.Fatalf("untraced, it saw:\n%s", got)
	}
	want := map[string]string{"ebpf": "parent tracer mapping code", "ptrace": "parent tracer code raw-handler"}
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, program)
		_, output := as(t, backend, args...).finish()
		if got := strings.Join(strings.Fields(output), " "); got != want[backend] {
			t.Errorf("it saw %q, want %q", got, want[backend])
		}
	})
}

func TestADebuggerFromOutsideIsRefused(t *testing.T) {
	program, strace := fixture.Build(t, "testdata/waiting.cc"), fixture.Need(t, "strace")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, "sh", "-c", "echo $$; exec "+program)
		p := as(t, backend, args...)
		pid := p.expect("\nready")
		if status, output := as(t, backend, strace, "-p", pid).finish(); status == 0 || !strings.Contains(output, "not permitted") {
			t.Errorf("strace ended with %d:\n%s", status, output)
		}
		p.finishIntact()
	})
}

func TestAFileSystemStaysBusy(t *testing.T) {
	fixture.NeedRoot(t)
	const job = `mkdir disk; mount -t tmpfs disk disk; cp /bin/true disk; exec "$@" sh -c '
		disk/true; umount disk 2>/dev/null || { echo busy; umount -l disk; }'`
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend)
		status, output := as(t, "root", append([]string{fixture.Need(t, "unshare"), "-m", "sh", "-ec", job, "sh"}, args...)...).finish()
		if status != 0 || output != "busy\n" {
			t.Errorf("status %d:\n%s", status, output)
		}
	})
}
