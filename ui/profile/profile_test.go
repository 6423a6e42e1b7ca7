package profile

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const ms = time.Millisecond

func at(t time.Duration, tid int) trace.At { return trace.At{Time: t, PID: 1, TID: tid} }

func function(name string) *trace.Location {
	return &trace.Location{Module: &trace.Module{Path: "/bin/app"}, Frames: []trace.Frame{{Function: name}}}
}

// slowDestructor has a thread whose destructor sleeps from 10 to 60 ms and spins until 80 ms, while main joins it.
func slowDestructor() *timeline.Timeline {
	return timeline.Fold(
		&trace.Exec{At: at(0, 1), Path: "/bin/app"},
		&trace.ThreadCreate{At: at(0, 1), Child: 2, Routine: function("work")},
		&trace.Object{At: at(0, 1), Action: trace.ObjectAdopted, Runtime: "rt", Type: "pool", Thread: 2},
		&trace.Join{At: at(0, 1), Target: 2},
		&trace.StateChange{At: at(0, 1), State: trace.Blocked},
		&trace.ThreadName{At: at(0, 2), Name: "io\x1b"},
		&trace.StateChange{At: at(0, 2), State: trace.OnCPU},
		&trace.Call{At: at(10*ms, 2), Function: function("flush")},
		&trace.StateChange{At: at(10*ms, 2), State: trace.Blocked},
		&trace.StateChange{At: at(60*ms, 2), State: trace.OnCPU},
		&trace.Return{At: at(80*ms, 2)},
		&trace.ThreadExit{At: at(80*ms, 2)},
	)
}

// paths sums one value of the samples that start in a range, by their frames from the thread down.
func paths(p *pprof.Profile, value int, from, to time.Duration) map[string]time.Duration {
	sums := map[string]time.Duration{}
	for _, s := range p.Sample {
		if start := time.Duration(s.NumLabel["start"][0]); start >= from && start <= to && s.Value[value] != 0 {
			var names []string
			for _, l := range slices.Backward(s.Location[:len(s.Location)-1]) {
				names = append(names, l.Line[0].Function.Name)
			}
			sums[strings.Join(names, ";")] += time.Duration(s.Value[value])
		}
	}
	return sums
}

func TestProfile(t *testing.T) {
	const (
		joining  = "main;running;pthread_join;blocked"
		working  = `thread 2 "io\x1b";running;work;on-cpu`
		sleeping = `thread 2 "io\x1b";key-destructors;flush;blocked`
		spinning = `thread 2 "io\x1b";key-destructors;flush;on-cpu`
	)
	tl := slowDestructor()
	var file bytes.Buffer
	if err := Write(&file, tl, []trace.Finding{{Class: "key-leak", Title: "keys\npile up"}}); err != nil {
		t.Fatal(err)
	}
	p, err := pprof.Parse(&file)
	if err != nil {
		t.Fatal(err)
	}
	part := Build(tl, nil, Filter{Start: 55*ms + 7, End: 70 * ms, Threads: tl.Root().Threads[1:]})
	for name, c := range map[string][2]map[string]time.Duration{
		"wall":     {paths(p, 0, 0, time.Hour), {joining: 80 * ms, working: 10 * ms, sleeping: 50 * ms, spinning: 20 * ms}},
		"teardown": {paths(p, 1, 0, time.Hour), {sleeping: 50 * ms, spinning: 20 * ms}},
		"events":   {paths(p, 2, ms, time.Hour), {sleeping: 1}},
		"range":    {paths(p, 0, 50*ms, 65*ms), {joining: 15 * ms, sleeping: 10 * ms, spinning: 5 * ms}},
		"filter":   {paths(part, 0, 0, time.Hour), {sleeping: 5*ms - 7, spinning: 10 * ms}},
	} {
		if !maps.Equal(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
	if !slices.ContainsFunc(p.Sample, func(s *pprof.Sample) bool {
		return s.HasLabel("object", "rt pool 1") && s.HasLabel("kind", "key-destructor") && s.HasLabel("thread", `io\x1b`) && s.NumLabel["tid"][0] == 2
	}) {
		t.Error("no sample has the destructor's labels")
	}
	if len(p.Comments) != 1 || !strings.HasPrefix(p.Comments[0], `note: keys\npile up [key-leak]`) {
		t.Errorf("the comments are %q", p.Comments)
	}
}

// churn has threads that each live for 80 µs of every 100, half of that in a destructor.
func churn(threads int) *timeline.Timeline {
	var b timeline.Builder
	work, flush := function("work"), function("flush")
	for i := range threads {
		now, tid := time.Duration(i)*100_000, 2+i
		b.Add(&trace.ThreadCreate{At: at(now, 1), Child: tid, Routine: work})
		b.Add(&trace.StateChange{At: at(now+10_000, tid), State: trace.OnCPU})
		for call := range time.Duration(4) {
			b.Add(&trace.Call{At: at(now+40_000+call*10_000, tid), Function: flush})
			b.Add(&trace.Return{At: at(now+50_000+call*10_000, tid)})
		}
		b.Add(&trace.ThreadExit{At: at(now+80_000, tid)})
	}
	return b.Finish()
}

func TestLargeProfilesKeepTheirTotals(t *testing.T) {
	for _, threads := range []time.Duration{1900, 20_000, 60_000} {
		tl := churn(int(threads))
		p := Build(tl, nil, Filter{})
		if err := p.CheckValid(); err != nil || len(p.Sample) > maxSamples {
			t.Fatalf("%d threads gave %d samples and %v", threads, len(p.Sample), err)
		}
		var wall, teardown, calls, slice time.Duration
		for _, s := range p.Sample {
			wall, teardown = wall+time.Duration(s.Value[0]), teardown+time.Duration(s.Value[1])
			if s.HasLabel("kind", "key-destructor") {
				calls += time.Duration(s.Value[2])
			}
			if start := time.Duration(s.NumLabel["start"][0]); start >= 50*ms && start <= 150*ms {
				slice += time.Duration(s.Value[1])
			}
		}
		if wall != tl.End+threads*80_000 || teardown != threads*40_000 || calls != 4*threads || (slice-40*ms).Abs() > ms/10 {
			t.Errorf("%d threads took %v, %v of it in %d calls, and %v from 50 to 150 ms", threads, wall, teardown, calls, slice)
		}
	}
}

func TestManyDistinctHandlersStayBounded(t *testing.T) {
	var b timeline.Builder
	const handlers = 2 * maxSamples
	b.Add(&trace.Exit{At: at(0, 1)})
	for i := range time.Duration(handlers) {
		b.Add(&trace.Call{At: at(10*i, 1), Kind: trace.ExitHandler, Function: &trace.Location{Addr: uint64(i)}})
		b.Add(&trace.Return{At: at(10*i+5, 1)})
	}
	p := Build(b.Finish(), nil, Filter{})
	if got := paths(p, 1, 0, time.Hour)["main;exit-handlers;runnable"]; len(p.Sample) > maxSamples || got != 10*handlers-5 {
		t.Errorf("got %d samples with %d ns", len(p.Sample), got)
	}
}

func BenchmarkWrite(b *testing.B) {
	tl := churn(50_000)
	for b.Loop() {
		if err := Write(&bytes.Buffer{}, tl, nil); err != nil {
			b.Fatal(err)
		}
	}
}
