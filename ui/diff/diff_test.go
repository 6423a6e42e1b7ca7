package diff

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// run is a build at an address that leaves some threads running and calls destructors, each for 1 ms and its cost.
func run(base uint64, threads int, destructors string, cost map[string]int) Trace {
	app := &trace.Module{Path: "/app", Main: true, Bias: base}
	code := func(name string) *trace.Location {
		return &trace.Location{Module: app, Addr: base + uint64(name[0]), Frames: []trace.Frame{{Function: name}}}
	}
	at := trace.At{PID: 1, TID: 1}
	events := []trace.Event{&trace.Exec{At: at, Path: app.Path}}
	for i := range threads {
		events = append(events, &trace.ThreadCreate{At: at, Child: 2 + i, Routine: code("flusher")})
	}
	events = append(events, &trace.Exit{At: at})
	for name := range strings.FieldsSeq(destructors + " nameless") {
		function := code(name)
		if name == "nameless" {
			function = &trace.Location{Module: app, Addr: 2 * base}
		}
		events = append(events, &trace.Call{At: at, Kind: trace.ExitHandler, Function: function})
		at.Time += time.Duration(1+cost[name]) * time.Millisecond
		events = append(events, &trace.Return{At: at})
	}
	events = append(events, &trace.ProcessExit{At: at, Outcome: trace.Outcome{Kind: trace.OutcomeExit}})
	return Trace{Timeline: timeline.Fold(events...)}
}

func render(t *testing.T, good, bad Trace) string {
	var out strings.Builder
	if err := New(good, bad).Text(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	good, bad := run(0x1000, 0, "pool cache log old", nil), run(0x5000, 2, "log pool cache new\x1b", map[string]int{"cache": 99})
	bad.Findings = []trace.Finding{{Class: "static-order", Severity: trace.SeverityWarning, Title: "used late"}}
	const want = `good: exited with status 0, after stopping for 5.0 ms
bad:  exited with status 0, after stopping for 104 ms

Findings only in the bad trace:
  warning: used late [static-order]

Order:
  exit handler log now comes before exit handler pool

Only in the bad trace:
  exit handler new\x1b

Only in the good trace:
  exit handler old

Threads alive at exit:
  0 -> 2  flusher

Time:
    1.0 ms -> 100 ms    exit handler cache
`
	if diff := cmp.Diff(want, render(t, good, bad)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := render(t, good, run(0x5000, 0, "pool cache log old", nil)); !strings.Contains(got, "No change") {
		t.Errorf("another build of the same program differs:\n%s", got)
	}
	if got := render(t, Trace{Timeline: timeline.Fold()}, good); !strings.Contains(got, "status 0") {
		t.Errorf("against an empty trace:\n%s", got)
	}
}

func TestEveryMoveIsARealChange(t *testing.T) {
	good := strings.Split("abcdefg", "")
	rapid.Check(t, func(t *rapid.T) {
		bad := rapid.Permutation(good).Draw(t, "bad")
		stayed := slices.Clone(bad)
		for _, m := range moves(good, bad) {
			first, second := m.Step, m.Before
			if m.Before == "" {
				first, second = m.After, m.Step
			}
			if first < second || slices.Index(bad, first) > slices.Index(bad, second) {
				t.Fatalf("%+v is no change", m)
			}
			stayed = without(stayed, []string{m.Step})
		}
		if !slices.IsSorted(stayed) {
			t.Fatalf("%q are out of order and did not move", stayed)
		}
	})
}
