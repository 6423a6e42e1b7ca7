package tracee

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"golang.org/x/sys/unix"
)

func shell(script string) *backend.Command {
	return &backend.Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// run traces a command to its end and returns its status.
func run(t *testing.T, mode Mode, cmd *backend.Command, see func(*Stop)) unix.WaitStatus {
	t.Helper()
	end, root := make(chan unix.WaitStatus, 1), 0
	l := New(Config{Mode: mode, Stop: func(s *Stop) {
		if root == 0 {
			root = s.Thread.TID
		}
		see(s)
		if s.Last && s.Thread.TID == root {
			end <- s.Status
		}
	}})
	defer l.Close(nil)
	if _, err := l.Launch(cmd); err != nil {
		t.Fatal(err)
	}
	return <-end
}

func TestInherited(t *testing.T) {
	out, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	cmd := shell("")
	cmd.Path, cmd.Stdout = t.TempDir()+"/inherited", out
	fixture.Run(t, "go", "build", "-buildvcs=false", "-o", cmd.Path, "./testdata/inherited")
	cmd.Signals = backend.Signals{
		Ignored: Bit(unix.SIGPIPE, unix.SIGTERM, unix.SIGHUP, unix.SIGTSTP, 40),
		Blocked: Bit(unix.SIGUSR1, unix.SIGINT, unix.SIGSEGV),
	}
	run(t, Leaders, cmd, func(s *Stop) {
		if s.Kind == Exec && s.Thread.TID == s.Thread.Process.loop.command.pid {
			_ = unix.Prlimit(s.Thread.TID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 100, Max: 200}, nil)
			s.Thread.Process.Release(nil)
		}
	})
	got, _ := os.ReadFile(out.Name())
	if want := fmt.Sprintf("%x 100\n", cmd.Signals); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLaunchErrors(t *testing.T) {
	for path, want := range map[string]syscall.Errno{"/no/such": unix.ENOENT, "/etc/passwd": unix.EACCES} {
		l := New(Config{Stop: func(s *Stop) { t.Errorf("stop %d of a command that never started", s.Kind) }})
		cmd := shell("")
		cmd.Path = path
		if _, err := l.Launch(cmd); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
		l.Close(nil)
	}
}

func TestModes(t *testing.T) {
	churn := fixture.Workload(t, "churn.cc")
	const threads = 2 * maxStarts
	for _, mode := range []Mode{EveryThread, Leaders} {
		count := map[Kind]int{}
		status := run(t, mode, shell(fmt.Sprint(churn, " ", threads, " >/dev/null; exit 3")), func(s *Stop) { count[s.Kind]++ })
		clones, exits := threads, threads
		if mode == Leaders {
			clones, exits = min(max(count[Clone], maxEnds), maxStarts), 0
		}
		want := [...]int{3, 2, 1, clones, 2 + exits, 2 + clones}
		if [...]int{status.ExitStatus(), count[Exec], count[Fork], count[Clone], count[Exiting], count[Gone]} != want {
			t.Errorf("mode %d: status %#x, stops %v", mode, status, count)
		}
	}
}

func TestRelease(t *testing.T) {
	cmd := shell("grep -q 'TracerPid:.0' /proc/$$/status && kill -TRAP $$ && exit 4")
	cmd.Signals.Ignored = Bit(unix.SIGTRAP)
	var kinds []Kind
	status := run(t, Leaders, cmd, func(s *Stop) {
		if kinds = append(kinds, s.Kind); s.Kind == Exec {
			s.Thread.Process.Release(nil)
		}
	})
	if status.ExitStatus() != 4 || !slices.Equal(kinds, []Kind{Exec, Gone}) {
		t.Errorf("status %#x, stops %v", status, kinds)
	}
}

func TestJobControl(t *testing.T) {
	for _, release := range []bool{false, true} {
		var told []bool
		pid := 0
		cmd := shell("kill -STOP $$; sleep 0.05")
		cmd.Stopped = func(stopped bool) {
			if told = append(told, stopped); stopped {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
		run(t, Leaders, cmd, func(s *Stop) {
			if pid == 0 {
				if pid = s.Thread.TID; release {
					s.Thread.Process.Release(nil)
				}
			}
		})
		if !slices.Equal(told, []bool{true, false}) {
			t.Errorf("released %v: told %v", release, told)
		}
	}
}

func TestReadLeavesProcessRunning(t *testing.T) {
	cmd := exec.Command(fixture.Workload(t, "churn.cc"), "100000000")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		l := New(Config{Mode: Mode(i % 2), Stop: func(*Stop) {}})
		l.Do(func() {
			p, err := l.Seize(cmd.Process.Pid)
			if err != nil {
				t.Error(err)
			} else if threads := p.Read(); !slices.ContainsFunc(threads, func(t backend.Thread) bool { return t.TID == p.PID }) {
				t.Errorf("no main thread in %v", threads)
			}
		})
		l.Close(nil)
		if err := Check(cmd.Process.Pid); err != nil {
			t.Error(err)
		}
	}
	_ = cmd.Process.Signal(unix.SIGTERM)
	if err := cmd.Wait(); !strings.Contains(err.Error(), "terminated") {
		t.Errorf("ended with %v", err)
	}
}

func TestYamaIsNamed(t *testing.T) {
	for _, c := range []struct {
		scope            string
		privileged, want bool
	}{{"", false, false}, {"0", false, false}, {"1", false, true}, {"2", true, false}, {"3", true, true}} {
		if err := explainRefusal(7, unix.EPERM, c.scope, c.privileged); strings.Contains(err.Error(), "Yama") != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAnEmulatorIsNamed(t *testing.T) {
	if err := explainRefusal(7, unix.ENOSYS, "1", false); !strings.Contains(err.Error(), "qemu-user") {
		t.Error(err)
	}
}

func TestKernelThreadIsRefused(t *testing.T) {
	if status, _ := ReadStatus(2); status.Name != "kthreadd" {
		t.Skip("this pid namespace has no kernel threads")
	}
	if err := Check(2); err == nil || !strings.Contains(err.Error(), "kernel thread") {
		t.Errorf("got %v", err)
	}
}

func TestExitBeforeSeize(t *testing.T) {
	cmd := exec.Command("true")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }()
	if err := unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	for _, mode := range []Mode{EveryThread, Leaders} {
		l := New(Config{Mode: mode})
		l.Do(func() {
			if _, err := l.Seize(cmd.Process.Pid); !errors.Is(err, ErrExited) {
				t.Errorf("mode %d: got %v", mode, err)
			}
		})
		l.Close(nil)
	}
}

func TestTheCommandsEndIsShownAfterASeizeThatCameTooLate(t *testing.T) {
	cmd := shell("")
	cmd.Path = fixture.Build(t, fixture.Path("internal", "harmless", "testdata", "slow_exit.c"))
	gone := make(chan unix.WaitStatus, 1)
	l := New(Config{Mode: Leaders, Stop: func(s *Stop) {
		switch s.Kind {
		case Exec:
			s.Thread.Process.Release(nil)
		case Gone:
			gone <- s.Status
		}
	}})
	defer l.Close(nil)
	pid, err := l.Launch(cmd)
	if err != nil {
		t.Fatal(err)
	}
	l.Do(func() {
		// The kernel takes the memory away after the last stop, and before it frees it.
		for sizes := []byte("?"); len(sizes) > 0 && sizes[0] != '0'; time.Sleep(time.Millisecond) {
			sizes, _ = os.ReadFile(procPath(pid, "statm"))
		}
		_, err = l.Seize(pid)
	})
	select {
	case status := <-gone:
		if status != 0 || !errors.Is(err, ErrExited) {
			t.Errorf("status %#x, error %v", status, err)
		}
	case <-time.After(time.Minute):
		t.Error("the end was never shown")
	}
}

// Such a thread reports a stop as it is seized, and the reaper may be the one to collect that.
func TestSlowSeizeOfStoppedThreads(t *testing.T) {
	target := exec.CommandContext(t.Context(), fixture.Build(t, fixture.Path("internal", "harmless", "testdata", "waiting.cc")))
	_, inErr := target.StdinPipe()
	out, outErr := target.StdoutPipe()
	if err := errors.Join(inErr, outErr, target.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = target.Wait() })
	_, err := out.Read(make([]byte, 1))
	if err := errors.Join(err, target.Process.Signal(unix.SIGSTOP)); err != nil {
		t.Fatal(err)
	}
	for i := 0; i < 100 && !t.Failed(); i++ {
		l := New(Config{Mode: EveryThread, Stop: func(*Stop) {}})
		l.Do(func() {
			l.reapEvery = 0
			p, err := l.Seize(target.Process.Pid)
			if err != nil || len(p.Threads()) != 4 || slices.ContainsFunc(p.Threads(), func(t *Thread) bool { return !t.Stopped() }) {
				t.Errorf("round %d: not all four threads are stopped (%v)", i, err)
			}
		})
		l.Close(nil)
	}
}

// execLoop starts a program that replaces itself until the test ends, and returns its pid.
func execLoop(t *testing.T, args ...string) int {
	t.Helper()
	target := exec.CommandContext(t.Context(), fixture.Build(t, fixture.Path("internal", "harmless", "testdata", "exec_loop.c")), args...)
	if _, err := target.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := target.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = target.Wait() })
	return target.Process.Pid
}

func TestALeaderThatAnExecReplacesIsNoZombie(t *testing.T) {
	pid := execLoop(t, "thread")
	for i := range 20_000 {
		if err := Check(pid); err != nil {
			t.Fatalf("look %d: %v", i, err)
		}
	}
}

// A thread that was just seized makes a traced one, of which the loop knows nothing when the exec kills it.
func TestSeizeWhileThreadsStartAndOneExecs(t *testing.T) {
	pid := execLoop(t, "thread", "busy")
	for i := range 500 {
		// A deadlock holds the target too, and only its death ends the test.
		stuck := time.AfterFunc(time.Minute, func() { _ = unix.Kill(pid, unix.SIGKILL) })
		l := New(Config{Mode: EveryThread, Stop: func(*Stop) {}})
		var err error
		l.Do(func() { _, err = l.Seize(pid) })
		l.Close(nil)
		if !stuck.Stop() || err != nil {
			t.Fatalf("round %d got stuck or failed: %v", i, err)
		}
	}
}
