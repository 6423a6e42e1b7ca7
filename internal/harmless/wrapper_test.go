package harmless

// These tests are about ortrace as the process that stands where the command would.

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"golang.org/x/sys/unix"
)

func TestNoSignalToTheGroupEndsOrtrace(t *testing.T) {
	program := fixture.Build(t, "testdata/group_signals.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, program)
		p := command(t, args...)
		p.SysProcAttr.Setsid = true
		if status, output := p.start().finish(); status != 0 || output != "intact\n" {
			t.Errorf("status %d:\n%s", status, output)
		}
	})
}

func TestProcessOneReapsOrphans(t *testing.T) {
	fixture.NeedRoot(t)
	program := fixture.Build(t, "testdata/orphans.c")
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, program)
		unshare := []string{fixture.Need(t, "unshare"), "-pf", "--mount-proc", "--kill-child"}
		as(t, "root", append(unshare, args...)...).finishIntact()
	})
}

func TestReraise(t *testing.T) {
	// The values are wait statuses. No core dump of ortrace's own may show in them.
	for script, want := range map[string]syscall.WaitStatus{
		"kill -SEGV $$": 11, "kill -ABRT $$": 6, "kill -KILL $$": 9, "kill -PIPE $$": 13, "exit 139": 139 << 8, "true": 0,
	} {
		args, _ := ortrace(t, "run", "ptrace", "--reraise", "env", "--default-signal", "sh", "-c", script)
		p := as(t, "ptrace", args...)
		_, output := p.finish()
		if got := p.ProcessState.Sys().(syscall.WaitStatus); got != want || output != "" {
			t.Errorf("%s: got %#x and %q, want %#x", script, got, output, want)
		}
	}
}

func TestCtrlCEndsALoop(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, fixture.Build(t, "testdata/waiting.cc"))
		shell := interactiveShell(t)
		shell.expect("prompt>")
		_, _ = io.WriteString(shell.input, "bash -c 'for i in 1 2; do "+strings.Join(args, " ")+"; echo went on $i; done'\n")
		shell.expect("ready")
		_, _ = io.WriteString(shell.input, "\x03")
		eventually(t, "the loop ends or goes on", func() bool {
			return strings.Count(shell.String(), "prompt>") > 1 || strings.Contains(shell.String(), "went on 1")
		})
		if strings.Contains(shell.String(), "went on 1") {
			t.Errorf("the loop went on:\n%s", shell)
		}
	})
}

func TestDescriptorsAreAsGiven(t *testing.T) {
	const list = "for fd in 0 1 2 3 4 200; do test -e /proc/self/fd/$fd && echo $fd >>open; done; true"
	eachBackend(t, func(t *testing.T, backend string) {
		for _, setup := range []string{"exec <&-", "exec >&- 2>&-", "exec 0<>/dev/null", "exec 200</dev/null; ulimit -n 128"} {
			open := func(args ...string) string {
				p := as(t, backend, append([]string{"bash", "-c", setup + `; exec "$@" sh -c '` + list + "'", "bash"}, args...)...)
				status, output := p.finish()
				text, _ := os.ReadFile(p.Dir + "/open")
				return strconv.Itoa(status) + output + string(text)
			}
			args, _ := ortrace(t, "run", backend)
			if got, want := open(args...), open(); got != want {
				t.Errorf("after %s: got %q, want %q", setup, got, want)
			}
		}
	})
}

func TestBreakpointsGoWhenTheAgentIsKilled(t *testing.T) {
	program := fixture.Build(t, "testdata/waiting.cc")
	target := ready(t, "ptrace", program)
	tracer, _ := attach(t, "ptrace", target)
	killAgent(t, target.pid())
	if status := tracer.wait(); status != 125 {
		t.Errorf("status %d:\n%s", status, tracer)
	}
	target.finishIntact()

	args, _ := ortrace(t, "run", "ptrace", "sh", "-c", "echo $$; "+program+"; true")
	p := as(t, "ptrace", args...)
	shell := p.expect("\nready")
	killAgent(t, shell)
	p.wait()
	p.input.Close()
	p.expect("intact")
}

// killAgent kills the agent that traces a process of the test.
func killAgent(t *testing.T, pid string) {
	t.Helper()
	agent, _ := strconv.Atoi(statusOf(statusOf(pid, "TracerPid"), "Tgid"))
	if agent <= 0 || unix.Kill(agent, unix.SIGKILL) != nil {
		t.Fatalf("process %s has no agent", pid)
	}
}

func TestProbesArePlacedWhereProcCannotBeWritten(t *testing.T) {
	args, path := ortrace(t, "run", "ptrace", fixture.Build(t, "testdata/waiting.cc"))
	as(t, "ptrace", refusing(t, unix.SYS_PWRITE64, args)...).finishIntact()
	if report := fixture.ReadReport(t, path); report.Counts.TLSDestructors != 3 || len(report.Gaps) > 0 {
		t.Errorf("counts %+v, gaps %v", report.Counts, report.Gaps)
	}
}

func TestAnotherUserIsTracedWithoutTheCapability(t *testing.T) {
	fixture.NeedRoot(t)
	args, path := ortrace(t, "run", "auto", "--user", "nobody", fixture.Build(t, "testdata/waiting.cc"))
	as(t, "root", append([]string{fixture.Need(t, "setpriv"), "--bounding-set=-sys_ptrace"}, args...)...).finishIntact()
	if report := fixture.ReadReport(t, path); report.Counts.TLSDestructors != 3 || len(report.Gaps) > 0 {
		t.Errorf("counts %+v, gaps %v", report.Counts, report.Gaps)
	}
}
