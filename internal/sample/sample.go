// Package sample makes up traces for the tests of the timeline page and the exports. It is internal to ortrace.
package sample

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// Hostile is a name that would do harm if a page or a terminal took it for anything but text.
	Hostile = "</script><img src=x onerror=\"document.title='owned'\">\x1b[31m\xff\u202e"
	// Escaped is how Hostile reads once it is safe.
	Escaped = `</script><img src=x onerror="document.title='owned'">\x1b[31m\xff\u202e`
	// Late is how long a sample program runs before its teardown.
	Late = 100 * time.Second

	pid, worker = 100, 101
	us          = time.Microsecond
)

// Names are what a sample program calls its thread, its destructor and that function's source file.
type Names struct{ Thread, Function, File string }

// Plain returns ordinary names.
func Plain() Names { return Names{"io", "cache_release", "/build/src/cache.c"} }

func at(t time.Duration, tid int) trace.At { return trace.At{Time: t, PID: pid, TID: tid} }

func code(m *trace.Module, function, file string, line int) *trace.Location {
	return &trace.Location{Module: m, Addr: m.Start + uint64(line), Frames: []trace.Frame{{Function: function, File: file, Line: line}}}
}

func stack(locations ...*trace.Location) *trace.Stack {
	return &trace.Stack{Locations: locations, Complete: true}
}

type program struct {
	app, library            *trace.Module
	main, destructor        *trace.Location
	loading, closing, joins *trace.Stack
}

// begin returns a program whose main thread has loaded a library, which made a key, and started a worker.
func begin(names Names) (program, []trace.Event) {
	p := program{app: &trace.Module{Path: "/opt/app", Start: 0x1000, End: 0x2000, Main: true}, library: &trace.Module{Path: "/opt/libcache.so", Start: 0x3000, End: 0x4000}}
	p.main, p.destructor = code(p.app, "main", "/build/src/main.c", 3), code(p.library, names.Function, names.File, 2)
	p.loading = stack(code(p.library, "cache_init", names.File, 1), p.main)
	p.closing = stack(code(p.app, "unload_cache", "/build/src/main.c", 1), p.main)
	p.joins = stack(code(p.app, "stop_worker", "/build/src/main.c", 2), p.main)
	return p, []trace.Event{
		&trace.Begin{Verb: "run", Backend: "ptrace", Command: []string{"app", names.Thread}},
		&trace.ProcessStart{At: at(0, pid)},
		&trace.Exec{At: at(0, pid), Path: p.app.Path, Command: []string{"app", names.Thread}},
		&trace.Load{At: at(0, pid), Module: p.app},
		&trace.StateChange{At: at(10*us, pid), State: trace.OnCPU},
		&trace.Load{At: at(500*us, pid), Module: p.library, Stack: stack(p.main)},
		&trace.KeyCreate{At: at(800*us, pid), Key: 3, Destructor: p.destructor, Stack: p.loading},
		&trace.ThreadCreate{At: at(900*us, pid), Child: worker, Handle: 1, Routine: code(p.app, "io_loop", "/build/src/main.c", 4), Stack: stack(p.main)},
		&trace.ThreadName{At: at(950*us, worker), Name: names.Thread},
		&trace.StateChange{At: at(960*us, worker), State: trace.Blocked},
	}
}

// Crash is a worker that exits into a library which was unloaded a millisecond before.
func Crash(tb testing.TB, names Names) (*timeline.Timeline, []trace.Finding) {
	p, events := begin(names)
	outcome := trace.Outcome{Kind: trace.OutcomeSignal, Signal: 11}
	events = append(events,
		&trace.Dlclose{At: at(Late, pid), Module: p.library, Stack: p.closing},
		&trace.Unload{At: at(Late+200*us, pid), Module: p.library, Since: Late + 100*us},
		&trace.DlcloseReturn{At: at(Late+250*us, pid)},
		&trace.Join{At: at(Late+300*us, pid), Target: worker, Handle: 1, Stack: p.joins},
		&trace.StateChange{At: at(Late+310*us, pid), State: trace.Blocked},
		&trace.StateChange{At: at(Late+400*us, worker), State: trace.OnCPU},
		&trace.Gap{At: at(Late+500*us, 0), Since: Late + 400*us, Kind: trace.GapLost, Text: "7 events were lost", Lost: 7},
		&trace.Call{At: at(Late+700*us, worker), Kind: trace.KeyDestructor, Function: p.destructor, Object: trace.Pointer{Addr: 0xbeef}, Key: 3, Round: 1},
		&trace.Capture{At: at(Late+1000*us, worker), Reason: trace.CaptureSignal, Signal: 11, Code: 1, Fault: trace.Pointer{Addr: p.destructor.Addr}},
		&trace.ThreadCapture{At: at(Late+1000*us, worker), Stack: stack(p.destructor)},
		&trace.ThreadCapture{At: at(Late+1000*us, pid), Stack: p.joins, Wait: trace.Wait{Kind: trace.WaitJoin, Owner: worker}},
		&trace.ProcessExit{At: at(Late+1050*us, pid), Outcome: outcome},
		&trace.End{At: trace.At{Time: Late + 1050*us}, Outcome: outcome},
	)
	created := trace.Step{Time: 800 * us, PID: pid, TID: pid, Thread: "main", Text: "cache_init created key 3", Stack: p.loading}
	return read(tb, slices.Values(events)), []trace.Finding{{
		Class: "code-unloaded", Severity: trace.SeverityError, Count: 1, PID: pid, Parties: []string{"libcache.so"},
		Title: "thread exited into a library that had been unloaded", Summary: names.Function + " was called on " + names.Thread, Fix: "delete the key.",
		Evidence: []trace.Step{
			created,
			{Time: Late, PID: pid, TID: pid, Thread: "main", Text: "unload_cache called dlclose", Stack: p.closing},
			{Time: Late + 1000*us, PID: pid, TID: worker, Thread: names.Thread, Text: names.Function + " was called", Source: p.destructor.Frames[0], Stack: stack(p.destructor)},
		},
	}, {
		Class: "key-leak", Severity: trace.SeverityWarning, Count: 1, PID: pid, Title: "keys pile up", Evidence: []trace.Step{created},
	}}
}

// Deadlock is an exit handler whose dlclose runs a destructor that joins a worker, which waits for the loader's lock.
func Deadlock(tb testing.TB) *timeline.Timeline {
	p, events := begin(Plain())
	handler, outcome := p.closing.Locations[0], trace.Outcome{Kind: trace.OutcomeTimeout}
	return read(tb, slices.Values(append(events,
		&trace.Register{At: at(1000*us, pid), Kind: trace.ExitHandler, Function: handler, Stack: stack(p.main)},
		&trace.Exit{At: at(Late, pid), Stack: stack(p.main)},
		&trace.Call{At: at(Late+100*us, pid), Kind: trace.ExitHandler, Function: handler},
		&trace.Dlclose{At: at(Late+200*us, pid), Module: p.library, Stack: p.closing},
		&trace.Call{At: at(Late+300*us, pid), Kind: trace.ELFDestructor, Function: p.destructor},
		&trace.Join{At: at(Late+400*us, pid), Target: worker, Handle: 1, Stack: p.joins},
		&trace.StateChange{At: at(Late+410*us, pid), State: trace.Blocked},
		&trace.StateChange{At: at(Late+500*us, worker), State: trace.OnCPU},
		&trace.StateChange{At: at(Late+600*us, worker), State: trace.Blocked},
		&trace.Capture{At: at(2*Late, 0), Reason: trace.CaptureTimeout},
		&trace.ThreadCapture{At: at(2*Late, pid), Stack: p.joins, Wait: trace.Wait{Kind: trace.WaitJoin, Owner: worker}},
		&trace.ThreadCapture{At: at(2*Late, worker), Wait: trace.Wait{Kind: trace.WaitLoaderLock, Owner: pid}},
		&trace.ProcessExit{At: at(2*Late, pid), Outcome: outcome},
		&trace.End{At: trace.At{Time: 2 * Late}, Outcome: outcome},
	)))
}

// Stop is a program that takes SIGTERM in a handler, closes a library, and then crashes with no finding.
func Stop(tb testing.TB) *timeline.Timeline {
	p, events := begin(Plain())
	handler, outcome := code(p.app, "on_term", "/build/src/main.c", 7), trace.Outcome{Kind: trace.OutcomeSignal, Signal: 11}
	closing := code(p.library, "cache_close", "/build/src/cache.c", 7)
	return read(tb, slices.Values(append(events,
		&trace.Signal{At: at(Late, pid), Number: 15, Step: trace.SignalHandled, Sender: 1, SenderName: "init", Handler: handler},
		&trace.Signal{At: at(Late+200*us, pid), Number: 15, Step: trace.SignalReturned},
		&trace.Shutdown{At: at(Late+300*us, pid), Function: closing, Stack: stack(closing, p.main)},
		&trace.ShutdownReturn{At: at(Late+800*us, pid)},
		&trace.Capture{At: at(Late+1000*us, pid), Reason: trace.CaptureSignal, Signal: 11},
		&trace.ThreadCapture{At: at(Late+1000*us, pid), Stack: p.closing},
		&trace.ProcessExit{At: at(Late+1050*us, pid), Outcome: outcome},
		&trace.End{At: trace.At{Time: Late + 1050*us}, Outcome: outcome},
	)))
}

// EventsPerThread is the number of events that each thread adds to a [Churn].
const EventsPerThread = 20

// Churn is a healthy program that starts and joins threads, fifty at a time. Each runs two key destructors.
func Churn(tb testing.TB, threads int) *timeline.Timeline {
	const batch = 50
	p, events := begin(Plain())
	random := rand.New(rand.NewPCG(1, 2))
	routines := []*trace.Location{code(p.app, "serve", "/build/src/main.c", 5), code(p.app, "compact", "/build/src/main.c", 6)}
	return read(tb, func(yield func(trace.Event) bool) {
		now := time.Millisecond
		next := func(tid int) trace.At {
			now += time.Duration(1 + random.IntN(4000))
			return at(now, tid)
		}
		for first := 1000; first < 1000+threads; first += batch {
			each := func(add func(tid int) []trace.Event) {
				for tid := first; tid < min(first+batch, 1000+threads); tid++ {
					events = append(events, add(tid)...)
				}
			}
			each(func(tid int) []trace.Event {
				return []trace.Event{&trace.ThreadCreate{At: next(pid), Child: tid, Handle: uint64(tid), Routine: routines[tid%2], Stack: stack(p.main)}}
			})
			for step := range 11 {
				each(func(tid int) []trace.Event {
					return []trace.Event{&trace.StateChange{At: next(tid), State: []trace.State{trace.Runnable, trace.OnCPU, trace.Blocked}[(step+1)%3]}}
				})
			}
			each(func(tid int) []trace.Event {
				list := []trace.Event{&trace.Join{At: next(pid), Target: tid, Handle: uint64(tid), Stack: p.joins},
					&trace.StateChange{At: next(pid), State: trace.Blocked}}
				for range 2 {
					list = append(list, &trace.Call{At: next(tid), Function: p.destructor, Object: trace.Pointer{Addr: uint64(now)}, Key: 3, Round: 1}, &trace.Return{At: next(tid)})
				}
				return append(list, &trace.ThreadExit{At: next(tid)}, &trace.StateChange{At: next(pid), State: trace.OnCPU})
			})
			if slices.ContainsFunc(events, func(e trace.Event) bool { return !yield(e) }) {
				return
			}
			events = events[:0]
		}
		outcome := trace.Outcome{Kind: trace.OutcomeExit}
		_ = yield(&trace.Exit{At: next(pid), Stack: stack(p.main)}) && yield(&trace.ProcessExit{At: next(pid), Outcome: outcome}) &&
			yield(&trace.End{At: trace.At{Time: now}, Outcome: outcome})
	})
}

// read takes the events through the file format, as a real trace's go.
func read(tb testing.TB, events iter.Seq[trace.Event]) *timeline.Timeline {
	tb.Helper()
	var file bytes.Buffer
	w := trace.NewWriter(&file)
	for event := range events {
		if err := w.Write(event); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	tl, err := timeline.Decode(&file)
	if err != nil {
		tb.Fatal(err)
	}
	return tl
}
