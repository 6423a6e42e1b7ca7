package stopping

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const ms = time.Millisecond

var app, libc = &trace.Module{Path: "/app", Main: true}, &trace.Module{Path: "/libc.so.6", System: true}

// at is a moment in process 1, unless the id is that of the child, 9.
func at(millis, tid int) trace.At {
	if tid == 9 {
		return trace.At{Time: time.Duration(millis) * ms, PID: 9, TID: 9}
	}
	return trace.At{Time: time.Duration(millis) * ms, PID: 1, TID: tid}
}

func code(name string) *trace.Location {
	l := &trace.Location{Module: app, Frames: []trace.Frame{{Function: name}}}
	for _, letter := range name {
		l.Entry = l.Entry*31 + uint64(letter)
	}
	if l.Addr = l.Entry; name == "fsync" || name == "exit" {
		l.Module = libc
	}
	return l
}

// sample takes its stack outermost first, as in "main save".
func sample(millis, tid int, wait trace.Wait, stack string) trace.Event {
	e := &trace.Sample{At: at(millis, tid), Thread: tid, Wait: wait, Stack: &trace.Stack{Complete: true}, Since: 100 * ms}
	for _, name := range slices.Backward(strings.Fields(stack)) {
		e.Stack.Locations = append(e.Stack.Locations, code(name))
	}
	e.TID = 0
	return e
}

func state(millis, tid int, s trace.State) trace.Event {
	return &trace.StateChange{At: at(millis, tid), State: s}
}

func in(syscall string) trace.Wait { return trace.Wait{Kind: trace.WaitSyscall, Syscall: syscall} }

// stop folds a program whose exit handler runs from 100 to 200 ms. Its threads 2 and 3 sleep until they are told not to.
func stop(events ...trace.Event) *timeline.Timeline {
	return timeline.Fold(slices.Concat([]trace.Event{
		&trace.Exec{At: at(0, 1), Path: "/app"}, state(0, 1, trace.OnCPU),
		&trace.ThreadCreate{At: at(0, 1), Child: 2, Routine: code("flusher")}, state(0, 2, trace.Blocked),
		&trace.ThreadCreate{At: at(0, 1), Child: 3, Routine: code("ticker")}, state(0, 3, trace.Blocked),
		&trace.Exit{At: at(100, 1)}, &trace.Call{At: at(100, 1), Kind: trace.ExitHandler, Function: code("~Db")},
	}, events, []trace.Event{
		&trace.Return{At: at(200, 1)}, &trace.ProcessExit{At: at(200, 1), Outcome: trace.Outcome{Kind: trace.OutcomeExit}},
	})...)
}

func outline(p *Part) string {
	var parts []string
	for _, part := range p.Parts {
		parts = append(parts, fmt.Sprint(part.Text, " ", part.Duration().Milliseconds(), outline(part)))
	}
	if parts == nil {
		return ""
	}
	return " {" + strings.Join(parts, ", ") + "}"
}

func TestCriticalPath(t *testing.T) {
	sleeps, wakes := state(100, 1, trace.Blocked), state(190, 1, trace.OnCPU)
	flushes := []trace.Event{sleeps, state(100, 2, trace.OnCPU), sample(150, 1, in("futex"), "exit ~Db wait"), wakes}
	for name, c := range map[string]struct {
		events         []trace.Event
		want, sentence string
	}{
		"samples share out their own kind of state": {[]trace.Event{
			sample(110, 1, trace.Wait{}, "main exit ~Db sort"), sample(130, 1, trace.Wait{}, "main exit ~Db pack"),
			state(140, 1, trace.Blocked), sample(141, 1, in("fsync"), "main exit ~Db save fsync"),
		}, "exit handler ~Db 100 {save 60 {fsync 60}, sort 20, pack 20}", "main spent 60.0 ms in fsync under save."},
		"a destructor that ended in a jump": {
			[]trace.Event{sample(110, 1, trace.Wait{}, "exit save")},
			"exit handler ~Db 100 {save 100}", "main spent 100 ms in save under exit handler ~Db.",
		},
		"a join": {[]trace.Event{
			&trace.Join{At: at(100, 1), Target: 2}, sleeps, sample(150, 2, in("fsync"), "flusher write_index fsync"),
			sample(180, 3, in("futex"), "ticker"), &trace.ThreadExit{At: at(180, 2)}, wakes,
		}, "joining thread 2 in exit handler ~Db 90 {thread 2 80 {flusher 80 {write_index 80 {fsync 80}}}}, exit handler ~Db 10",
			"main waited 90.0 ms joining thread 2, which spent 80.0 ms in fsync under write_index."},
		"two threads that join each other": {[]trace.Event{
			&trace.Join{At: at(90, 2), Target: 1}, state(90, 2, trace.OnCPU), state(91, 2, trace.Blocked),
			&trace.Join{At: at(100, 1), Target: 2}, sleeps,
		}, "joining thread 2 in exit handler ~Db 100 {thread 2: joining main 100}", ""},
		"a futex, and the only thread that ran": {
			flushes, "waiting for thread 2 (inferred) in exit handler ~Db 90 {thread 2 90}, exit handler ~Db 10", "",
		},
		"a futex that either of two may have woken": {
			append(flushes[:4:4], state(185, 3, trace.OnCPU)), "exit handler ~Db 100 {wait 90}", "",
		},
		"a wait that may have timed out": {[]trace.Event{
			sleeps, state(100, 2, trace.OnCPU),
			sample(150, 1, trace.Wait{Kind: trace.WaitCondition, Syscall: "futex", Timed: true}, "exit ~Db wait"), wakes,
		}, "exit handler ~Db 100 {wait 90}", ""},
		"a child": {[]trace.Event{
			sleeps, &trace.ProcessStart{At: at(110, 9), Parent: 1, ParentThread: 1, Forked: true},
			&trace.Exec{At: at(111, 9), Path: "/gzip", Caller: 9}, sample(150, 1, in("wait4"), "exit ~Db"),
			&trace.ProcessExit{At: at(180, 9), Outcome: trace.Outcome{Kind: trace.OutcomeExit}}, wakes,
		}, "waiting for gzip (pid 9) in exit handler ~Db 90 {gzip (pid 9) 70}, exit handler ~Db 10", ""},
	} {
		tl := stop(c.events...)
		account := Account(NewPaths(tl).Of(tl.Root()))
		if got := outline(account); got != " {"+c.want+"}" {
			t.Errorf("%s:\n got%s\nwant {%s}", name, got, c.want)
		}
		if got := account.Sentence(); c.sentence != "" && got != c.sentence {
			t.Errorf("%s: got %q, want %q", name, got, c.sentence)
		}
	}
}

func TestASampleSaysNothingOfTheTimeBeforeTeardown(t *testing.T) {
	var sampled time.Duration
	tl := stop(sample(150, 2, in("futex"), "flusher"), sample(170, 3, in("futex"), "ticker"))
	for s := range Stretches(tl.Root().Threads[1]) {
		if s.Sample != nil {
			sampled += s.End - s.Start
		}
	}
	if sampled != 70*ms {
		t.Errorf("the sample stands for %v, want the 70 ms from exit to the last sample", sampled)
	}
}

func TestTotalsAreExactWhateverTheSamples(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var events []trace.Event
		for now := 100; now < 200; now += random.IntN(8) {
			tid := 1 + random.IntN(3)
			events = append(events, []trace.Event{
				state(now, tid, trace.State(random.IntN(4))), state(now, tid, trace.Blocked),
				&trace.Join{At: at(now, tid), Target: 1 + random.IntN(3)},
				sample(now, tid, in("futex"), "exit ~Db wait"), sample(now, tid, trace.Wait{}, "work"),
			}[random.IntN(5)])
		}
		tl := stop(events...)
		for _, thread := range tl.Root().Threads {
			reached := thread.Start
			for s := range Stretches(thread) {
				if s.Start != reached || s.End <= s.Start {
					t.Fatalf("seed %d: a stretch from %v to %v follows %v", seed, s.Start, s.End, reached)
				}
				reached = s.End
			}
			if reached != thread.End {
				t.Fatalf("seed %d: the stretches end at %v, and the thread at %v", seed, reached, thread.End)
			}
		}
		var total time.Duration
		for s := range Leaves(NewPaths(tl).Of(tl.Root())) {
			total += s.End - s.Start
		}
		if total != tl.Root().Stopping() {
			t.Fatalf("seed %d: the path has %v of %v", seed, total, tl.Root().Stopping())
		}
	}
}
