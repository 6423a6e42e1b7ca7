package timeline

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ortrace/ortrace/tracer/trace"
)

// at is a moment in a thread of process 1.
func at(t time.Duration, tid int) trace.At { return trace.At{Time: t, PID: 1, TID: tid} }

func code(addr uint64) *trace.Location { return &trace.Location{Addr: addr} }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func holds(t *testing.T, claims map[string]bool) {
	t.Helper()
	for claim, ok := range claims {
		if !ok {
			t.Error("not so:", claim)
		}
	}
}

func phases(t *Thread) string {
	var parts []string
	for _, p := range t.Phases {
		parts = append(parts, fmt.Sprintf("%d %s", p.Start, p.Phase))
	}
	return strings.Join(parts, ", ")
}

// checkCover checks that the states, phases and pieces of every thread each cover its life exactly.
func checkCover(t *testing.T, tl *Timeline) {
	t.Helper()
	for _, p := range tl.Processes {
		for _, thread := range p.Threads {
			state, phase, pieces := thread.Start, thread.Start, time.Duration(0)
			for _, s := range thread.States {
				if s.Start != state || s.End < s.Start || s.Mixed != nil && s.Mixed.Sum() != s.End-s.Start {
					t.Fatalf("thread %d has the span %+v after %d", thread.Number, s, state)
				}
				state = s.End
			}
			for _, s := range thread.Phases {
				if s.Start != phase || s.End < s.Start {
					t.Fatalf("thread %d has the phase %+v after %d", thread.Number, s, phase)
				}
				phase = s.End
			}
			for piece := range thread.Pieces() {
				pieces += piece.Times().Sum()
				if m := thread.At(piece.Start); m.Call != piece.Call || m.Phase != piece.Phase || m.Span != *piece.Span {
					t.Fatalf("at %d thread %d has the moment %+v but the piece %+v", piece.Start, thread.Number, m, piece)
				}
			}
			if state != thread.End || phase != thread.End || pieces != thread.End-thread.Start || thread.End > p.End || p.End > tl.End {
				t.Fatalf("thread %d lives from %d to %d, but its states end at %d, its phases at %d, and its pieces take %d",
					thread.Number, thread.Start, thread.End, state, phase, pieces)
			}
		}
	}
}

func TestThreadLife(t *testing.T) {
	object := trace.Pointer{Addr: 64}
	tl := Fold(
		&trace.Exec{At: at(0, 1), Path: "/bin/app"},
		&trace.KeyCreate{At: at(1, 1), Key: 3, Destructor: code(30)},
		&trace.ThreadCreate{At: at(2, 1), Child: 2, Handle: 200},
		&trace.Join{At: at(3, 1), Target: 2, Handle: 200},
		&trace.StateChange{At: at(4, 1), State: trace.Blocked},
		&trace.StateChange{At: at(5, 2), State: trace.OnCPU},
		&trace.ThreadName{At: at(5, 2), Name: "io"},
		&trace.Register{At: at(6, 2), Kind: trace.TLSDestructor, Function: code(20), Object: object},
		&trace.Register{At: at(6, 2), Kind: trace.TLSDestructor, Function: code(21)},
		&trace.Call{At: at(10, 2), Kind: trace.TLSDestructor, Function: code(20), Object: object},
		&trace.Return{At: at(12, 2)},
		&trace.Call{At: at(13, 2), Kind: trace.KeyDestructor, Function: code(30), Key: 3, Round: 1},
		&trace.Return{At: at(15, 2)},
		&trace.ThreadExit{At: at(16, 2)},
		&trace.StateChange{At: at(17, 1), State: trace.OnCPU},
		&trace.StateChange{At: at(18, 1), State: trace.Blocked},
		&trace.ProcessExit{At: at(20, 1), Outcome: trace.Outcome{Kind: trace.OutcomeExit, Code: 4}},
	)
	checkCover(t, tl)
	p := tl.Root()
	main, io := p.Threads[0], p.Threads[1]
	equal(t, "counts", tl.Counts, Counts{Processes: 1, Threads: 2, KeyDestructors: 1, TLSDestructors: 1})
	equal(t, "phases", phases(io), "2 running, 10 tls-destructors, 13 key-destructors")
	equal(t, "states", io.Times(0, 100), StateTimes{trace.OnCPU: 11, trace.Runnable: 3})
	holds(t, map[string]bool{
		"the outcome is the root's":       tl.Outcome.Code == 4,
		"io has its own name":             io.Named && io.Name == "io" && !main.Named && main.Name == "app",
		"main created and joined it":      io.Created.Thread == main && io.Joined.Thread == main && io.Joined.End == 16 && !io.Unjoined(),
		"calls know what they belong to":  io.Calls[0].Registration == io.Registrations[0] && io.Calls[1].Key == p.Keys[0],
		"one destructor never ran":        len(io.Pending()) == 1 && io.Pending()[0].Function.Addr == 21,
		"main waits for io":               main.At(11).Span.Join.Target == io && main.At(11).Join != nil,
		"main's later wait is no join":    main.At(19).Span.Join == nil && main.At(19).Join == nil,
		"io is between calls, then ended": io.At(12).Call == nil && io.At(14).Call == io.Calls[1] && io.At(16).Phase == Exited,
		"main ended with the process":     main.Fate == Killed && io.Fate == Finished,
	})
}

func TestExitAndDlclose(t *testing.T) {
	lib := &trace.Module{Path: "/lib/a.so"}
	tl := Fold(
		&trace.Load{At: at(0, 1), Module: lib},
		&trace.Register{At: at(1, 1), Kind: trace.ExitHandler, Function: code(1)},
		&trace.Register{At: at(2, 1), Kind: trace.ExitHandler, Function: code(1)},
		&trace.Register{At: at(3, 1), Kind: trace.ExitHandler, Function: code(2)},
		&trace.Dlclose{At: at(10, 1), Module: lib},
		&trace.Call{At: at(11, 1), Kind: trace.ExitHandler, Function: code(2)},
		&trace.Return{At: at(12, 1)},
		&trace.Unload{At: at(14, 1), Module: lib, Since: 13},
		&trace.DlcloseReturn{At: at(15, 1)},
		&trace.Exit{At: at(20, 1)},
		&trace.Call{At: at(21, 1), Kind: trace.ELFDestructor, Function: code(9)},
		&trace.Call{At: at(22, 1), Kind: trace.ExitHandler, Function: code(1)},
		&trace.Capture{At: at(23, 1), Reason: trace.CaptureSignal},
		&trace.ThreadCapture{At: at(23, 1)},
		&trace.Use{At: at(23, 1)},
		&trace.ProcessExit{At: at(24, 1)},
	)
	checkCover(t, tl)
	p := tl.Root()
	main := p.Main()
	inner := main.Calls[2]
	equal(t, "phases", phases(main), "0 running, 10 dlclose, 15 running, 20 exit-handlers, 21 elf-destructors, 22 exit-handlers")
	holds(t, map[string]bool{
		"dlclose unmapped the library":      p.Module(lib).Unloaded.Dlclose == p.Dlcloses[0] && main.Calls[0].Dlclose == p.Dlcloses[0],
		"the latest registration is used":   inner.Registration.Time == 2 && len(p.Pending()) == 1 && p.Pending()[0].Time == 1,
		"the last call is nested, and open": inner.Parent == main.Calls[1] && inner.Depth == 1 && !inner.Finished && inner.End == 23,
		"the capture knows the call":        p.Final().Of(main).Call == inner && p.Final().Thread == main && main.At(23).Call == inner,
		"evidence is kept in context":       len(p.Extras) == 1 && p.Extras[0].Call == inner && p.Extras[0].Capture == p.Final(),
	})
}

func TestForkAndExec(t *testing.T) {
	in := func(t time.Duration, pid int) trace.At { return trace.At{Time: t, PID: pid, TID: pid} }
	lib := &trace.Module{}
	tl := Fold(
		&trace.Exec{At: at(0, 1), Path: "/bin/parent"},
		&trace.Load{At: at(0, 1), Module: lib},
		&trace.KeyCreate{At: at(1, 1), Key: 0},
		&trace.Register{At: at(1, 1), Kind: trace.ExitHandler, Function: code(1)},
		&trace.ThreadCreate{At: at(2, 1), Child: 2},
		&trace.Register{At: at(3, 1), Kind: trace.TLSDestructor, Function: code(2)},
		&trace.Register{At: at(3, 2), Kind: trace.TLSDestructor, Function: code(3)},
		&trace.ProcessStart{At: in(4, 5), Parent: 1, ParentThread: 2, Forked: true},
		&trace.KeyDelete{At: in(5, 5), Key: 0},
		&trace.Call{At: in(5, 5), Kind: trace.ExitHandler, Function: code(1)},
		&trace.Join{At: in(6, 5), Target: 1},
		&trace.ProcessExit{At: in(7, 5)},
		&trace.ProcessStart{At: in(8, 5), Parent: 1, ParentThread: 1, Forked: true},
		&trace.Exec{At: in(9, 5), Path: "/bin/tool", Caller: 5},
		&trace.Exec{At: at(10, 1), Path: "/bin/next", Caller: 2},
	)
	checkCover(t, tl)
	parent, child, tool := tl.Processes[0], tl.Processes[1], tl.Processes[2]
	equal(t, "counts", tl.Counts, Counts{Processes: 3, Threads: 4, ExitHandlers: 1})
	holds(t, map[string]bool{
		"the child inherits":              child.Name() == "parent" && child.Module(lib) != nil && child.Main().Calls[0].Registration == parent.Handlers[0],
		"but only the forker's objects":   len(child.Main().Registrations) == 1 && child.Main().Registrations[0].Function.Addr == 3,
		"it leaves the parent as it was":  len(parent.Pending()) == 1 && parent.Keys[0].Deleted == nil && child.Keys[0].Deleted != nil,
		"it waits for a thread it lacks":  child.Lost[0] == parent.Main() && child.Main().Joins[0].Target == parent.Main() && parent.Main().Joined == nil,
		"fork and exec make one process":  len(tl.Processes) == 4 && tool.Name() == "tool" && tool.Start == 8 && !tool.Forked && len(tool.Modules)+len(tool.Handlers) == 0,
		"an exec ends the other threads":  parent.Main().Fate == Killed && parent.Threads[1].Fate == Alive && parent.End == 10,
		"the root is the pid's last life": tl.Root().Name() == "next" && tl.Root().Previous == parent,
	})
}

func TestReusedThreadID(t *testing.T) {
	p := Fold(
		&trace.ThreadCreate{At: at(1, 1), Child: 2, Handle: 100},
		&trace.ThreadExit{At: at(2, 2)},
		&trace.ThreadCreate{At: at(3, 1), Child: 2, Handle: 200},
		&trace.Join{At: at(4, 1), Target: 2, Handle: 100},
		&trace.ThreadExit{At: at(5, 2)},
	).Root()
	first, second := p.Threads[1], p.Threads[2]
	holds(t, map[string]bool{
		"the handle picks the thread": !first.Unjoined() && second.Unjoined(),
		"the time picks the thread":   p.ThreadAt(2, 2) == first && p.ThreadAt(2, 3) == second,
	})
}

func TestObjects(t *testing.T) {
	object := func(t time.Duration, action trace.ObjectAction, kind string, id, owner uint64) trace.Event {
		return &trace.Object{At: at(t, 1), Action: action, Runtime: "rt", Type: kind, ID: id, Owner: owner, Thread: 2}
	}
	p := Fold(
		object(1, trace.ObjectCreated, "Env", 7, 0),
		&trace.ThreadCreate{At: at(2, 1), Child: 2},
		object(3, trace.ObjectCreated, "session", 7, 7),
		object(3, trace.ObjectAdopted, "session", 7, 0),
		object(4, trace.ObjectReleased, "Env", 7, 0),
		object(5, trace.ObjectDestroyed, "Env", 7, 0),
		object(6, trace.ObjectReleased, "Env", 7, 0),
		object(7, trace.ObjectCreated, "Env", 7, 0),
	).Root()
	env, session, again := p.Objects[0], p.Objects[1], p.Objects[2]
	holds(t, map[string]bool{
		"a stale release goes to the dead object": len(env.Releases) == 2 && env.Destroyed && env.End == 5,
		"a creation starts a new one":             again.Number == 2 && !again.Destroyed,
		"the session has its owner and thread":    session.Owner == env && p.Threads[1].Object == session && len(session.Threads) == 1,
	})
}

func TestAnySequenceAddsUp(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var b Builder
		for i := range 200 {
			a := trace.At{Time: time.Duration(i*3 - rng.IntN(8)), PID: 1 + rng.IntN(2), TID: rng.IntN(5)}
			other, state := rng.IntN(5), trace.State(rng.IntN(4))
			call, change := &trace.Call{At: a, Kind: trace.DestructorKind(rng.IntN(4))}, &trace.StateChange{At: a, State: state}
			events := []trace.Event{
				call, call, change, change, &trace.Return{At: a}, &trace.Return{At: a},
				&trace.StateTotals{At: a, Since: a.Time - 20, OnCPU: 3, Blocked: 8, State: state},
				&trace.ThreadCreate{At: a, Child: other, Handle: uint64(other), Recovered: other == 3}, &trace.ThreadExit{At: a},
				&trace.Join{At: a, Target: other, Timed: other == 2}, &trace.Detach{At: a, Target: other},
				&trace.Dlclose{At: a}, &trace.DlcloseReturn{At: a}, &trace.Exit{At: a}, &trace.Register{At: a, Kind: call.Kind},
				&trace.Capture{At: a}, &trace.ThreadCapture{At: a},
				[]trace.Event{&trace.Exec{At: a, Caller: other}, &trace.ProcessExit{At: a}, change, change,
					&trace.ProcessStart{At: a, Parent: other, ParentThread: 2, Forked: true}}[rng.IntN(5)],
			}
			b.Add(events[rng.IntN(len(events))])
		}
		checkCover(t, b.Finish())
	}
}

// churn runs short threads one after another, 100 ns each. Every tenth is never joined.
func churn(b *Builder, threads int) {
	routine, destructor, stack := code(1), code(2), &trace.Stack{}
	for i := range threads {
		now, tid, handle := time.Duration(100*i), 2+i%30_000, uint64(8)
		if i%10 == 0 {
			handle = uint64(100 + i)
		}
		b.Add(&trace.ThreadCreate{At: at(now, 1), Child: tid, Handle: handle, Routine: routine, Stack: stack})
		if i%10 != 0 {
			b.Add(&trace.Join{At: at(now+1, 1), Target: tid, Handle: handle})
		}
		b.Add(&trace.StateChange{At: at(now+2, 1), State: trace.Blocked})
		b.Add(&trace.StateChange{At: at(now+10, tid), State: trace.OnCPU})
		for key := range time.Duration(5) {
			b.Add(&trace.Call{At: at(now+20+10*key, tid), Function: destructor, Round: 1})
			b.Add(&trace.Return{At: at(now+24+10*key, tid), Left: uint64(1 - min(i, 1))})
		}
		b.Add(&trace.ThreadExit{At: at(now+80, tid)})
		b.Add(&trace.StateChange{At: at(now+90, 1), State: trace.Runnable})
		b.Add(&trace.StateChange{At: at(now+92, 1), State: trace.OnCPU})
	}
}

func TestFoldedThreadsKeepTheirTotals(t *testing.T) {
	const threads = maxThreads + 4*recentThreads
	var b Builder
	churn(&b, threads)
	b.Add(&trace.Join{At: at(100*threads, 1), Target: 12, Handle: 110})
	tl := b.Finish()
	checkCover(t, tl)
	p := tl.Root()
	g := p.Groups[0]
	count, unjoined, calls, total := g.Count, g.Unjoined, g.Calls[0].Count, StateTimes{}
	for phase := range g.Times {
		total.Add(g.Times[phase])
		total.Add(g.Calls[0].Times[phase])
	}
	for _, thread := range p.Threads[1:] {
		count, calls = count+1, calls+len(thread.Calls)
		if total.Add(thread.Times(0, tl.End)); thread.Unjoined() {
			unjoined++
		}
	}
	equal(t, "threads, unjoined threads and calls", []int{count, unjoined, calls}, []int{threads, threads/10 - 1, 5 * threads})
	equal(t, "their states", total, StateTimes{trace.OnCPU: 70 * threads, trace.Runnable: 10 * threads})
	equal(t, "main's states", p.Main().Times(0, tl.End), StateTimes{trace.OnCPU: 10*threads - 2, trace.Runnable: 2*threads + 2, trace.Blocked: 88 * threads})
	holds(t, map[string]bool{
		"only recent threads are whole": len(p.Threads) > recentThreads && len(p.Threads) < 3*recentThreads && len(p.Main().States) < 12*recentThreads,
		"the last is among them":        p.Threads[len(p.Threads)-1].Number == threads+1,
		"so is the one that leaked":     p.Threads[1].Number == 2,
	})
}

func TestLongAttachStaysFlat(t *testing.T) {
	const turns = 2 * maxSpans / 3
	var b Builder
	lib := &trace.Module{}
	for i := range time.Duration(turns) {
		b.Add(&trace.StateChange{At: at(100*i, 1), State: trace.OnCPU})
		if i%4 == 0 {
			b.Add(&trace.Gap{At: at(100*i, 1), Kind: trace.GapLibrary})
			b.Add(&trace.KeyCreate{At: at(100*i, 1)})
			b.Add(&trace.KeyDelete{At: at(100*i, 1)})
			b.Add(&trace.Dlclose{At: at(100*i+1, 1), Module: lib})
			b.Add(&trace.DlcloseReturn{At: at(100*i+2, 1)})
		}
		b.Add(&trace.StateChange{At: at(100*i+30, 1), State: trace.Blocked})
	}
	b.Add(&trace.End{At: trace.At{Time: 100 * turns}})
	tl := b.Finish()
	checkCover(t, tl)
	p := tl.Root()
	equal(t, "states", p.Main().Times(0, tl.End), StateTimes{trace.OnCPU: 30 * turns, trace.Blocked: 70 * turns})
	holds(t, map[string]bool{
		"spans have merged":     len(p.Main().States) < maxSpans,
		"history was dropped":   max(len(p.Keys), len(p.Dlcloses)) < 2*maxHistory && len(p.Main().Phases) < maxCalls+maxHistory,
		"and the gap admits it": tl.Gaps[len(tl.Gaps)-1].Kind == trace.GapDetail && !tl.CutShort,
		"old gaps are one":      len(tl.Gaps) < 2*maxHistory && tl.Gaps[0].Since == 0 && tl.Gaps[0].Time+400 == tl.Gaps[1].Time,
	})
}

func TestManyProcessesKeepTheOneThatCrashed(t *testing.T) {
	const processes = maxRecords / 10
	var b Builder
	b.Add(&trace.Exec{At: at(0, 1)})
	for i := range processes {
		a, outcome := trace.At{Time: time.Duration(i), PID: 2 + i%1000, TID: 2 + i%1000}, trace.Outcome{Kind: trace.OutcomeExit}
		if i == 5 {
			outcome.Kind = trace.OutcomeSignal
		}
		b.Add(&trace.ProcessStart{At: a, Parent: 1, ParentThread: 1, Forked: true})
		b.Add(&trace.ProcessExit{At: a, Outcome: outcome})
	}
	tl := b.Finish()
	holds(t, map[string]bool{
		"all are counted":        tl.Counts.Processes == processes+1,
		"not all are kept":       len(tl.Processes) < processes && len(tl.Gaps) == 1,
		"the root and crash are": tl.Root().PID == 1 && tl.Processes[1].Outcome.Kind == trace.OutcomeSignal,
	})
}

func TestRead(t *testing.T) {
	var file bytes.Buffer
	w := trace.NewWriter(&file)
	if err := errors.Join(w.Write(&trace.Exec{At: at(5, 1)}), w.Flush()); err != nil {
		t.Fatal(err)
	}
	first := file.Len()
	if err := errors.Join(w.Write(&trace.End{Outcome: trace.Outcome{Kind: trace.OutcomeTimeout}}), w.Close()); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "a.ortrace")
	read := func(size int) (*Timeline, error) {
		if err := os.WriteFile(path, file.Bytes()[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		return Read(path)
	}
	if tl, err := read(file.Len()); err != nil || tl.CutShort || tl.Outcome.Kind != trace.OutcomeTimeout {
		t.Errorf("a whole trace gave %+v, %v", tl, err)
	}
	if tl, err := read(first + 3); err != nil || !tl.CutShort || tl.Counts.Processes != 1 || !strings.Contains(tl.Gaps[0].Text, fmt.Sprint("cut short at byte ", first)) {
		t.Errorf("a cut trace gave %+v, %v", tl, err)
	}
	if _, err := read(first - 1); err == nil || !strings.HasPrefix(err.Error(), path+": the trace is cut short") {
		t.Errorf("a trace without a whole block gave %v", err)
	}
	if _, err := read(0); !errors.Is(err, trace.ErrEmpty) {
		t.Errorf("an empty file gave %v", err)
	}
}

func BenchmarkChurn(b *testing.B) {
	for b.Loop() {
		var builder Builder
		churn(&builder, 500_000)
		builder.Finish()
	}
}

func TestThreadsOfAReloadedLibraryShareAGroup(t *testing.T) {
	const reloads = 3 * maxHistory
	var b Builder
	for i := range reloads {
		now, lib := time.Duration(10*i), &trace.Module{Path: "/plugin.so", Bias: uint64(i) << 12}
		in := func(offset uint64) *trace.Location { return &trace.Location{Module: lib, Addr: lib.Bias + offset} }
		b.Add(&trace.Load{At: at(now, 1), Module: lib})
		b.Add(&trace.ThreadCreate{At: at(now+1, 1), Child: 2, Detached: true, Routine: in(1),
			Stack: &trace.Stack{Locations: []*trace.Location{in(uint64(2 + i%2))}}})
		b.Add(&trace.Call{At: at(now+2, 2), Function: in(4), Round: 1})
		b.Add(&trace.Return{At: at(now+3, 2)})
		b.Add(&trace.ThreadExit{At: at(now+4, 2)})
		b.Add(&trace.Unload{At: at(now+5, 1), Module: lib})
	}
	p := b.Finish().Root()
	if len(p.Groups) != 2 {
		t.Fatalf("%d groups, want one for each of the two creating stacks", len(p.Groups))
	}
	threads := len(p.Threads) - 1
	for _, g := range p.Groups {
		threads += g.Count
		equal(t, "destructors and their calls", []int{len(g.Calls), g.Calls[0].Count}, []int{1, g.Count})
	}
	equal(t, "threads", threads, reloads)
}
