package profile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
)

func TestGoToolPprof(t *testing.T) {
	program := fixture.Build(t, fixture.Path("ui", "profile", "testdata", "slow_destructor.c"))
	tool := strings.TrimSpace(fixture.Run(t, "go", "tool", "-n", "pprof"))
	fixture.EachBackend(t, func(t *testing.T, backend string) {
		run := fixture.Trace(t, "--backend", backend, "--", program)
		tl, err := timeline.Read(run.Path)
		if err != nil || run.Status != 0 || len(tl.Root().Threads) != 2 {
			t.Fatalf("status %d, %v:\n%s", run.Status, err, run.Stderr)
		}
		// find returns the nanoseconds that a pattern's group matches in pprof's output.
		find := func(pattern string, flags ...string) time.Duration {
			t.Helper()
			out := fixture.Run(t, tool, append(flags, "-unit=ns", "-nodefraction=0", strings.TrimSuffix(run.Path, ".ortrace")+".pb.gz")...)
			match := regexp.MustCompile(pattern).FindStringSubmatch(out)
			if match == nil {
				t.Fatalf("pprof %q printed no %s:\n%s", flags, pattern, out)
			}
			n, _ := strconv.ParseFloat(match[1], 64)
			return time.Duration(n)
		}
		const total = `accounting for (\d+)`
		exactly := func(what string, got, want time.Duration) {
			t.Helper()
			if got != want {
				t.Errorf("%s is %v, want %v", what, got, want)
			}
		}

		for _, thread := range tl.Root().Threads {
			exactly("the sum of a thread's states", find(total, "-top", fmt.Sprintf("-tagfocus=tid=%d", thread.TID)), thread.End-thread.Start)
		}
		worker := tl.Root().Threads[1]
		call := worker.Calls[0]
		exactly("the destructor's time", find(`(\d+)ns +\S+% +slow_destructor`, "-top"), call.End-call.Start)
		exactly("the time of its phase", find(`([\d.]+)ns \(.*\): key-destructors`, "-tags"), worker.End-call.Start)
		exactly("the phase's part of teardown", find(total, "-top", "-sample_index=teardown", "-tagfocus=phase=key-destructors"), worker.End-call.Start)

		// A thread may be preempted between setting its timer and going to sleep, which then counts as runnable.
		inPhase := func(state string) time.Duration {
			return find(total, "-top", "-focus=^key-destructors$", "-tagfocus=state="+state)
		}
		blocked, runnable, onCPU := inPhase("blocked"), inPhase("runnable"), inPhase("on-cpu")
		if blocked < 25*ms || blocked+runnable < 48*ms || onCPU < 18*ms {
			t.Errorf("the destructor was blocked for %v, runnable for %v and on the CPU for %v, want 50 ms asleep and 20 ms spinning", blocked, runnable, onCPU)
		}

		// Any round 10 ms inside the sleep are nothing but sleep.
		var sleep timeline.Span
		for _, s := range worker.States {
			if s.Start >= call.Start && s.State.String() == "blocked" && s.End-s.Start > sleep.End-sleep.Start {
				sleep = s
			}
		}
		from := sleep.Start.Truncate(10*ms) + 10*ms
		slice := fmt.Sprintf("-tagfocus=start=%dms:%dms", from/ms, from/ms+10)
		exactly("10 ms of the destructor", find(total, "-top", slice, "-focus=^slow_destructor$"), 10*ms)
		exactly("10 ms of its sleep", find(`(\d+)ns .* blocked`, "-top", slice, "-focus=^slow_destructor$"), 10*ms)
		exactly("10 ms of both threads", find(total, "-top", slice), 20*ms)
	})
}
