package harmless

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// sameLines reports the lines in which two outputs differ.
func sameLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	if len(gotLines) != len(wantLines) {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
	for i, line := range gotLines {
		if line != wantLines[i] {
			t.Errorf("got %q, want %q", line, wantLines[i])
		}
	}
}

func untracedCalls(t *testing.T, args ...string) string {
	t.Helper()
	_, output := command(t, args...).start().finish()
	if !strings.HasPrefix(output, "write_pipe: 1048576") || strings.Contains(output, "early") || strings.Contains(output, "failed") {
		t.Fatalf("the calls fail untraced:\n%s", output)
	}
	return output
}

// blockingIn returns the command for all calls at once, or for one of each kind, which is all that an emulator keeps up with.
func blockingIn(program, mode string) []string {
	if !fixture.Emulated() {
		return []string{program, mode}
	}
	return []string{program, mode, "write_pipe", "sendmsg", "recv_all", "sigwaitinfo", "epoll_wait"}
}

func TestBlockingCallsUnderIgnoredSignals(t *testing.T) {
	program := fixture.Build(t, "testdata/blocking.c")
	want := untracedCalls(t, blockingIn(program, "main")...)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		for _, mode := range []string{"main", "thread", "burst"} {
			t.Run(mode, func(t *testing.T) {
				args, _ := ortrace(t, "run", backend, blockingIn(program, mode)...)
				_, got := as(t, backend, args...).finish()
				sameLines(t, got, want)
			})
		}
	})
}

func TestBlockingCallsOfA32BitProgram(t *testing.T) {
	fixture.NeedM32(t)
	calls := []string{
		fixture.Build(t, "testdata/blocking.c", "-m32"), "main",
		"write_pipe", "writev", "epoll_wait", "sigtimedwait", "semop", "nanosleep",
	}
	want := untracedCalls(t, calls...)
	args, _ := ortrace(t, "run", "ptrace", calls...)
	_, got := as(t, "ptrace", args...).finish()
	sameLines(t, got, want)
}

// A container refuses to lend a descriptor.
func TestTransfersAreFinishedWithoutTheSocketAtHand(t *testing.T) {
	calls := []string{fixture.Build(t, "testdata/blocking.c"), "main", "write_pipe", "send", "sendmsg", "recv_all"}
	want := untracedCalls(t, calls...)
	args, _ := ortrace(t, "run", "ptrace", calls...)
	_, got := as(t, "ptrace", refusing(t, unix.SYS_PIDFD_GETFD, args)...).finish()
	sameLines(t, got, want)
}

func TestBlockingCallsThroughSnapshotsAndAnAttach(t *testing.T) {
	program := fixture.Build(t, "testdata/blocking.c")
	want := untracedCalls(t, blockingIn(program, "main")...)
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		target := as(t, backend, blockingIn(program, "together")...)
		target.expect("ready\n")
		for _, verb := range [][]string{{"snapshot"}, {"attach", "--duration", "1ms"}, {"snapshot"}} {
			args, path := ortrace(t, verb[0], backend, append(verb[1:], target.pid())...)
			if status, output := as(t, backend, args...).finish(); status != 0 {
				t.Fatalf("%s ended with %d:\n%s", verb[0], status, output)
			}
			// What an earlier look has left behind must not show in a later one.
			var stacks string
			for _, thread := range eventsOf[*trace.ThreadCapture](path) {
				for _, frame := range thread.Stack.Locations {
					stacks += frame.Symbol() + " "
				}
			}
			if !strings.Contains(stacks, "try_together") || !strings.Contains(stacks, "call_sendmsg") {
				t.Errorf("the stacks of %s are %s", verb[0], stacks)
			}
		}
		_, got := target.finish()
		sameLines(t, got, want)
	})
}

func TestATimeOutGoesOnFromWhereItWas(t *testing.T) {
	const nap = 300 * time.Millisecond
	if _, err := os.Stat("/proc/self/sched"); err != nil {
		fixture.Missing(t, "the kernel does not show when a thread last ran")
	}
	program := fixture.Build(t, "testdata/limits.c")
	eachBackend(t, func(t *testing.T, backend string) {
		for _, form := range []string{"milliseconds", "timespec"} {
			start := time.Now()
			target := as(t, backend, program, form)
			left := time.Hour
			eventually(t, "the target waits", func() bool { return timeLeft(target.pid()) == left })
			// Each look meets what the one before it has left.
			for _, verb := range [][]string{{"snapshot"}, {"attach", "--duration", "1ms"}} {
				time.Sleep(nap)
				args, _ := ortrace(t, verb[0], backend, append(verb[1:], target.pid())...)
				as(t, backend, args...).finish()
				before := left
				eventually(t, "the target waits again", func() bool {
					left = timeLeft(target.pid())
					return left != 0
				})
				if passed := time.Since(start); before-left < nap/3 || time.Hour-left > passed {
					t.Errorf("%s after %s: %v are left when %v have passed", form, verb[0], left, passed)
				}
			}
			target.finishIntact()
		}
	})
}

// timeLeft returns the time-out of the epoll call that a process is in, or 0.
func timeLeft(pid string) time.Duration {
	var call int
	var args [4]int64
	text, _ := os.ReadFile("/proc/" + pid + "/syscall")
	if _, err := fmt.Sscan(string(text), &call, &args[0], &args[1], &args[2], &args[3]); err != nil {
		return 0
	}
	if name := arch.Host().Syscalls[call]; strings.HasPrefix(name, "epoll_") && call != unix.SYS_EPOLL_PWAIT2 {
		return time.Duration(args[3]) * time.Millisecond
	}
	memory, err := os.Open("/proc/" + pid + "/mem")
	if err != nil || call != unix.SYS_EPOLL_PWAIT2 {
		return 0
	}
	defer memory.Close()
	var span unix.Timespec
	_ = binary.Read(io.NewSectionReader(memory, args[3], 16), binary.LittleEndian, &span)
	return time.Duration(span.Nano())
}

// A sample stops a running thread under ptrace, which may be on its way into any call.
func TestCallsUnderSampling(t *testing.T) {
	blocking, busy := fixture.Build(t, "testdata/blocking.c"), fixture.Build(t, "testdata/busy_calls.c")
	want := untracedCalls(t, blocking, "main")
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		args, _ := ortrace(t, "run", backend, "--sample", "1000", blocking, "thread")
		_, got := as(t, backend, args...).finish()
		sameLines(t, got, want)

		args, path := ortrace(t, "run", backend, "--sample", "1000", busy)
		if status, output := as(t, backend, args...).finish(); status != 0 {
			t.Errorf("status %d:\n%s", status, output)
		}
		if len(eventsOf[*trace.Sample](path)) == 0 {
			t.Error("nothing was sampled")
		}
	})
}
