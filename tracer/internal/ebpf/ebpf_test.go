package ebpf

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// eachLink runs a test with the kernel's best links and, if those are not perf links, with perf links too.
func eachLink(t *testing.T, test func(s *session)) {
	t.Run("best", func(t *testing.T) { test(newSession(t, options{})) })
	if os.Geteuid() == 0 && haveMulti() {
		t.Run("perf", func(t *testing.T) { test(newSession(t, options{perfLinks: true})) })
	}
}

func eachArch(t *testing.T, test func(t *testing.T, flags ...string)) {
	t.Run("amd64", func(t *testing.T) { test(t) })
	t.Run("i386", func(t *testing.T) { test(t, "-m32") })
}

func (s *session) wantStack(c call, tid int, functions ...string) {
	s.Helper()
	for _, function := range functions {
		if !slices.Contains(c.stacks[tid], function) {
			s.Fatalf("the stack of thread %d is %q, which lacks %q", tid, c.stacks[tid], function)
		}
	}
}

func TestFetches(t *testing.T) {
	eachArch(t, func(t *testing.T, flags ...string) {
		subject := build(t, "subject", flags...)
		eachLink(t, func(s *session) {
			s.stacks = true
			s.launch(subject, "values")
			s.finish()
			s.expect("gap", 0)

			var got []string
			for _, c := range s.all("describe") {
				got = append(got, c.text+" "+strconv.Itoa(int(c.values[0]))+" "+strconv.Itoa(int(c.values[1])))
			}
			// The second probe at the address is silent until mark has filled its guard. A fetch that faults gives 0.
			if want := []string{"early 1235 1234", "some text 1235 1234", " 99 0", " 0 1234", " 99 0"}; !slices.Equal(got, want) {
				s.Errorf("got %q, want %q", got, want)
			}
			marks, start := s.expect("mark", 2), s.expect("start", 1)[0]
			minusOne := ^uint64(0) >> (32 * len(flags))
			if want := (probe.Values{minusOne, 42, 0, marks[0].tp}); marks[0].values != want || marks[0].TID != s.pid {
				s.Errorf("got %+v, want %v in the main thread", marks[0], want)
			}
			// A new thread's slots are empty, and its pointer is its pthread_t.
			if want := (probe.Values{1, start.tp, 0, start.tp}); marks[1].values != want || marks[1].TID != start.arg {
				s.Errorf("got %+v, want %v in thread %d", marks[1], want, start.arg)
			}
			s.wantStack(marks[1], start.arg, "mark", "named", "start")
			if name := s.expect("name", 1)[0]; name.text != "worker" || name.TID != start.arg {
				s.Errorf("got the name %+v", name)
			}
			if status := unix.WaitStatus(s.expect("end", 1)[0].arg); status.ExitStatus() != 7 {
				s.Errorf("got the status %#x", status)
			}
		})
	})
}

func TestThreadsAreCountedExactly(t *testing.T) {
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "churn", "1000")
	s.finish()
	for _, what := range []string{"start", "name", "mark", "exit"} {
		s.expect(what, 1000)
	}
	s.expect("gap", 0)
}

func TestLibrariesAreProbedBeforeTheyRun(t *testing.T) {
	eachArch(t, func(t *testing.T, flags ...string) {
		s, plugin := newSession(t, options{}), build(t, "plugin", append(flags, "-shared", "-fPIC", "-Wl,-Bsymbolic")...)
		s.launch(build(t, "subject", flags...), "dlopen", plugin)
		s.finish()
		s.expect("mark", 3) // From its constructor, the last time in a new namespace.
		var lists []string
		for _, c := range s.all("loader") {
			if c.arg != 1 {
				t.Errorf("the thread was not held for %s", c.text)
			}
			lists = append(lists, c.text)
		}
		if all := strings.Join(lists, ""); strings.Count(all, "plugin") != 3 || strings.Count(lists[0], "libc.so") != 1 || strings.Contains(lists[1], "libc.so") {
			t.Errorf("the new entries were %q: want each path once a load", lists)
		}
	})
}

func TestARegisteredFunctionIsProbedInTime(t *testing.T) {
	subject := build(t, "subject")
	for _, mode := range []string{"enrol", "thread-enrol"} {
		s := newSession(t, options{})
		s.launch(subject, mode)
		s.finish()
		s.expect("enrolled", 1)
		s.expect("gap", 0)
	}
}

func TestNoSignalReachesAHandler(t *testing.T) {
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "handlers", build(t, "plugin", "-shared", "-fPIC", "-Wl,-Bsymbolic"))
	if out := s.output(); out != "" {
		t.Errorf("the program printed %q", out)
	}
	s.finish()
	if last := s.expect("loader", 2)[1]; last.arg != 1 || last.text != "[plugin]" {
		t.Errorf("got %+v, want the plugin, and the thread held", last)
	}
}

func TestDeaths(t *testing.T) {
	const idlers, faultAt, segvMapErr = 3, 1236, 1
	eachArch(t, func(t *testing.T, flags ...string) {
		subject := build(t, "subject", flags...)
		for _, test := range []struct {
			mode, function string
			threads        int
			signal         unix.Signal
			byLeader       bool
		}{
			{"fault", "fault", idlers + 2, unix.SIGSEGV, false},
			{"handled", "fault", 2, unix.SIGABRT, false},
			{"leave", "leave", idlers + 2, 0, false},
			{"exit", "_start", idlers + 1, 0, true},
		} {
			t.Run(test.mode, func(t *testing.T) {
				s := newSession(t, options{})
				s.launch(subject, test.mode, strconv.Itoa(idlers))
				s.finish()
				s.expect("gap", 0)
				c, starts := s.expect("capture", 1)[0], s.all("start")
				culprit := starts[len(starts)-1].arg
				if test.byLeader {
					culprit = s.pid
				}
				got := c.capture
				if got.TID != culprit || got.Signal != int(test.signal) || len(got.Threads) != test.threads || got.Memory == nil {
					t.Fatalf("got %+v, want %d threads and signal %d in thread %d", got, test.threads, test.signal, culprit)
				}
				if test.signal != 0 && (got.Fault != faultAt || got.Code != segvMapErr || got.Reason != trace.CaptureSignal) {
					t.Errorf("got the fault %d with code %d", got.Fault, got.Code)
				}
				// The tests' own table of modules lacks the vDSO, through which i386 makes system calls.
				if len(flags) == 0 || test.mode == "fault" {
					s.wantStack(c, culprit, test.function, "start")
				}
				for _, killed := range s.expect("killed", test.threads) {
					if killed.Time < c.Time {
						t.Errorf("thread %d ended before the capture", killed.TID)
					}
				}
			})
		}
	})
}

func TestEveryThreadOfAKilledProcessIsCaptured(t *testing.T) {
	const threads = 1000
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "hang", strconv.Itoa(threads))
	s.await("mark", 1)
	s.Kill(trace.CaptureTimeout)
	s.finish()
	captures := s.expect("capture", 2)
	for _, c := range captures {
		for _, start := range s.expect("start", threads) {
			s.wantStack(c, start.arg, "idle", "start")
		}
	}
	if got := captures[1].capture; captures[0].capture.Reason != trace.CaptureTimeout || got.Signal != int(unix.SIGKILL) || got.TID != 0 {
		t.Errorf("got the reason %d, and then signal %d in thread %d", captures[0].capture.Reason, got.Signal, got.TID)
	}
	s.expect("killed", threads+1)
	s.expect("gap", 0)
}

func TestChildrenOfALeaderAreExact(t *testing.T) {
	subject := build(t, "subject")
	eachLink(t, func(s *session) {
		s.launch(subject, "fork")
		s.finish()
		forks := s.expect("fork", 2)
		var pids []int
		for _, c := range s.all("mark") {
			pids = append(pids, c.PID)
		}
		if a, b := forks[0].arg, forks[1].arg; !slices.Equal(pids, []int{a, a, a, b, b, b}) {
			s.Errorf("marks came from %v, want three each from %d and %d", pids, a, b)
		}
		s.expect("exec", 3)
		s.expect("end", 3)
		s.expect("join", 0)
		s.expect("gap", 0)
	})
}

// The tests place no hooks, as for a program that makes its own system calls.
func TestOtherThreadsAreJoinedLate(t *testing.T) {
	subject := build(t, "subject")
	for mode, processes := range map[string]int{"thread-fork": 2, "become": 1} {
		t.Run(mode, func(t *testing.T) {
			eachLink(t, func(s *session) {
				s.launch(subject, mode, "2")
				s.await("join", 1)
				s.proceed()
				s.finish()
				join, mark := s.expect("join", 1)[0], s.expect("mark", 1)[0]
				if mark.PID != join.PID || mark.TID != join.PID || (join.arg != 0) != (processes == 2) {
					s.Errorf("got the join %+v and the mark %+v", join, mark)
				}
				s.expect("end", processes)
				s.expect("capture", processes)
			})
		})
	}
}

func TestProbesOutliveTheLeader(t *testing.T) {
	subject, plugin := build(t, "subject"), build(t, "plugin", "-shared", "-fPIC", "-Wl,-Bsymbolic")
	eachLink(t, func(s *session) {
		s.launch(subject, "quit", plugin)
		s.until("the plugin", func() bool {
			return slices.ContainsFunc(s.all("loader"), func(c call) bool { return strings.Contains(c.text, "plugin") })
		})
		s.proceed()
		s.finish()
		// The plugin's constructor raced with its probes.
		marks := slices.DeleteFunc(s.all("mark"), func(c call) bool { return c.values[0] == 77 })
		if len(marks) != 2 || s.expect("exit", 1)[0].TID != s.pid {
			s.Errorf("got the marks %+v", marks)
		}
		s.wantStack(s.expect("capture", 1)[0], marks[0].TID, "_exit", "start")
		s.expect("gap", 0)
	})
}

func TestADaemonIsLetGo(t *testing.T) {
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "daemon")
	s.finish()
	if status, err := tracee.ReadStatus(s.expect("fork", 1)[0].arg); err != nil || status.Tracer != 0 {
		t.Errorf("the daemon's status is %+v, %v", status, err)
	}
	s.proceed()
	if out := s.output(); out != "alive\n" {
		t.Errorf("the daemon printed %q", out)
	}
	s.expect("mark", 0)
}

func (s *session) attach(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), args[0], args[1:]...)
	cmd.Stdin, s.stdin = s.pipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	s.pid = cmd.Process.Pid
	s.until("the threads", func() bool {
		status, _ := tracee.ReadStatus(s.pid)
		return status.Threads == 3
	})
	if err := s.Attach(s.pid, sink{s}); err != nil {
		s.Fatal(err)
	}
	return cmd
}

func TestAttach(t *testing.T) {
	subject := build(t, "subject")
	eachLink(t, func(s *session) {
		cmd := s.attach(subject, "hang", "2")
		s.Capture(trace.CaptureRequest)
		if status, _ := tracee.ReadStatus(s.pid); status.Tracer != 0 {
			s.Error("the process is still ptraced after the capture")
		}
		s.proceed()
		s.finish()
		if err := cmd.Wait(); err != nil {
			s.Error(err)
		}
		if marks := s.all("mark"); len(marks) == 0 || marks[len(marks)-1].values[0] != 5 {
			s.Errorf("got the marks %+v", marks)
		}
		for _, c := range s.expect("capture", 2) {
			if len(c.capture.Threads) != 3 {
				s.Errorf("got %+v, want 3 threads", c.capture)
			}
		}
		s.expect("killed", 3)
		s.expect("end", 1)
	})
}

func TestTheSignalThatEndsAnAttachedProcessIsNamed(t *testing.T) {
	s := newSession(t, options{})
	cmd := s.attach(build(t, "subject"), "hang", "2")
	if err := cmd.Process.Signal(unix.SIGTERM); err != nil {
		t.Fatal(err)
	}
	s.finish()
	_ = cmd.Wait()
	got, end := s.expect("capture", 1)[0].capture, s.expect("end", 1)[0]
	if got.Signal != int(unix.SIGTERM) || len(got.Threads) != 3 || end.arg != int(unix.SIGTERM) || s.expect("gap", 1)[0].gap != trace.GapDetail {
		t.Errorf("got %+v and the status %#x", got, end.arg)
	}
}

func TestAttachToAProcessThatHasExited(t *testing.T) {
	s := newSession(t, options{})
	cmd := exec.CommandContext(t.Context(), build(t, "subject"), "exit")
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if err := s.Attach(cmd.Process.Pid, sink{s}); !errors.Is(err, tracee.ErrExited) {
		t.Errorf("got %v", err)
	}
}

func TestBusyThreadsAreMerged(t *testing.T) {
	const rounds = 20000
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "rally", strconv.Itoa(rounds))
	s.finish()
	states, totals := s.all("state"), s.all("totals")
	// Each thread may report 250 changes at once and 250 a second, and a few around each long span.
	seconds := float64(s.expect("end", 1)[0].Time-states[0].Time) / 1e9
	if limit := int(2 * (300 + 1000*seconds)); len(states) > limit || len(totals) == 0 {
		t.Errorf("got %d states and %d totals in %.2f s", len(states), len(totals), seconds)
	}
	if !slices.ContainsFunc(states, func(c call) bool { return c.arg == int(trace.Blocked) && c.values[0] != 0 }) {
		t.Error("no wait names its futex")
	}
}

func TestAnEventWakesAReaderThatDozes(t *testing.T) {
	s := newSession(t, options{doze: 10 * patience})
	s.launch(build(t, "subject"), "lull")
	s.until("the reader to doze", func() bool {
		status, _ := tracee.ReadStatus(s.pid)
		return status.State == 'S' && atomic.LoadUint32(&s.kernel.control.Dozing) != 0
	})
	if _, err := s.stdin.WriteString("\n"); err != nil {
		t.Fatal(err)
	}
	s.await("mark", 1)
	s.proceed()
	s.finish()
}

// stall keeps the Sink from taking marks until the process has done what it can without it.
func (s *session) stall(until func(tracee.Status) bool, args ...string) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.launch(args...)
	s.until("the process to stop", func() bool {
		stalled := s.stalled.Load()
		status, _ := tracee.ReadStatus(s.pid)
		return stalled && until(status)
	})
}

func TestAStarvedRingCountsItsLosses(t *testing.T) {
	const marks = 20000
	s := newSession(t, options{ringSize: 128 << 10, backlog: 1})
	s.stacks = true
	// Only a main thread can be held, and the marks come from another.
	s.stall(func(status tracee.Status) bool { return s.kernel.lost() > 0 && status.State == 't' }, build(t, "subject"), "flood", strconv.Itoa(marks))
	s.finish()
	lost, cut := 0, false
	for _, gap := range s.all("gap") {
		lost, cut = lost+gap.arg, cut || gap.gap == trace.GapDetail
	}
	// What was lost besides marks are states, and the hit at _exit.
	missed := marks - len(s.all("mark"))
	if missed == 0 || lost < missed || lost != int(s.kernel.lost()) || !cut {
		t.Errorf("%d marks are missing; the gaps are %+v", missed, s.all("gap"))
	}
	s.expect("start", 1)
	s.expect("exit", 1)
	s.expect("end", 1)
}

func TestALeaderWaitsForASlowSink(t *testing.T) {
	const marks = 20000
	s := newSession(t, options{ringSize: 128 << 10, backlog: 1})
	s.stacks = true
	s.stall(func(status tracee.Status) bool { return status.State == 't' }, build(t, "subject"), "marks", strconv.Itoa(marks))
	s.finish()
	s.expect("mark", marks)
	s.expect("gap", 0)
}

func TestWithoutPrivileges(t *testing.T) {
	// Capabilities belong to a thread, and this one ends with the test.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		t.Fatal(err)
	}
	_, err := New()
	if err == nil || !strings.Contains(err.Error(), "CAP_SYS_ADMIN: use sudo") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
	if feature := Features()[0]; feature.Name != "capabilities" || feature.Err == nil {
		t.Errorf("got %+v", feature)
	}
}

func TestOldKernelsAreNamed(t *testing.T) {
	for release, ok := range map[string]bool{"5.15.0-91-generic": false, "6.0.12": false, "6.1.0-18-amd64": true, "7.0.0": true} {
		if err := checkVersion(release); (err == nil) != ok || err != nil && !strings.Contains(err.Error(), "since 6.1, and this is "+release) {
			t.Errorf("%s: %v", release, err)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	fixture.NeedRoot(b)
	for b.Loop() {
		backend, err := New()
		if err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		if err := backend.Close(); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
	}
}

func TestAProbeRemovesItself(t *testing.T) {
	subject := build(t, "subject")
	eachLink(t, func(s *session) {
		s.once = true
		s.launch(subject, "hot", "1000") // It waits until the breakpoint has gone.
		s.finish()
		s.expect("mark", 1)
		texts := map[string]int{}
		for _, c := range s.all("describe") {
			texts[c.text]++
		}
		if texts["child"] != 1 || texts["parent"] != 1 {
			s.Errorf("the other probes saw %v, want the child and the parent once", texts)
		}
	})
}

func TestCapturesNameTheWaker(t *testing.T) {
	s := newSession(t, options{})
	s.launch(build(t, "subject"), "woken")
	s.await("mark", 1)
	s.Capture(trace.CaptureRequest)
	s.proceed()
	s.finish()
	start := s.expect("start", 1)[0]
	for _, c := range s.expect("capture", 2) {
		if main := c.capture.Threads[0]; main.Waker != start.arg || main.Woken < start.Time || main.Woken > c.Time {
			t.Errorf("thread %d was woken by %d at %d, want by %d", main.TID, main.Waker, main.Woken, start.arg)
		}
	}
}
