package perfetto_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ortrace/ortrace/internal/sample"
	"github.com/ortrace/ortrace/ui/chart"
	"github.com/ortrace/ortrace/ui/perfetto"
)

// imported is what a reader of the format makes of a file.
type imported struct {
	// lengths has the total time of the slices by their path, such as "main/exit-handlers/on-cpu".
	lengths map[string]time.Duration
	// flows are "from -> to", by the names of the tracks.
	flows []string
	raw   []byte
}

// export follows Perfetto's rules: events count in order of time and then of length, slices
// must nest on each track, and a flow starts before it finishes and binds to the slice around it.
func export(t *testing.T, c *chart.Chart) imported {
	t.Helper()
	var out bytes.Buffer
	if err := perfetto.Write(&out, c); err != nil {
		t.Fatal(err)
	}
	type event struct {
		Ph, Name, Bp string
		Ts, Dur      float64
		Pid, Tid, ID int
		Args         struct{ Name string }
	}
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal(out.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	ns := func(us float64) time.Duration { return time.Duration(math.Round(us * 1000)) }
	end := func(e event) time.Duration { return ns(e.Ts) + ns(e.Dur) }
	slices.SortStableFunc(file.TraceEvents, func(a, b event) int { return cmp.Or(cmp.Compare(a.Ts, b.Ts), cmp.Compare(b.Dur, a.Dur)) })
	result := imported{lengths: map[string]time.Duration{}, raw: out.Bytes()}
	tracks, open, started := map[int]string{}, map[int][]event{}, map[int]string{}
	for _, e := range file.TraceEvents {
		stack := slices.DeleteFunc(slices.Clone(open[e.Tid]), func(outer event) bool { return end(outer) <= ns(e.Ts) })
		switch {
		case e.Ph == "M" && e.Name == "thread_name":
			if tracks[e.Tid] != "" {
				t.Errorf("two tracks have the id %d", e.Tid)
			}
			tracks[e.Tid] = e.Args.Name
		case e.Ph == "M":
		case e.Ph == "X":
			path := ""
			for _, outer := range stack {
				if path += outer.Name + "/"; end(e) > end(outer) {
					t.Fatalf("%+v sticks out of %+v", e, outer)
				}
			}
			result.lengths[path+e.Name] += ns(e.Dur)
			open[e.Tid] = append(stack, e)
		case len(stack) == 0:
			t.Fatalf("%+v has no slice to bind to", e)
		case e.Ph == "s":
			started[e.ID] = tracks[e.Tid]
		case e.Ph == "f" && e.Bp == "e" && started[e.ID] != "":
			result.flows = append(result.flows, started[e.ID]+" -> "+tracks[e.Tid])
		default:
			t.Fatalf("unexpected %+v", e)
		}
	}
	return result
}

func TestSlicesNestAndFlowsConnect(t *testing.T) {
	got := export(t, chart.Build(sample.Deadlock(t), nil))
	const calls = "main/exit-handlers/unload_cache/dlclose(libcache.so)/cache_release"
	for path, want := range map[string]time.Duration{
		"main": 2 * sample.Late, "main/exit-handlers/on-cpu": 100 * time.Microsecond,
		calls: sample.Late - 300*time.Microsecond, calls + "/on-cpu": 110 * time.Microsecond,
		"libcache.so mapped": 2*sample.Late - 500*time.Microsecond,
	} {
		if got.lengths[path] != want {
			t.Errorf("%s lasts %v, want %v", path, got.lengths[path], want)
		}
	}
	if slices.Sort(got.flows); !slices.Equal(got.flows, []string{"io -> main", "main -> io", "main -> io"}) {
		t.Errorf("flows are %q", got.flows)
	}
}

func TestStatesCoverEveryThread(t *testing.T) {
	tl := sample.Churn(t, 100)
	got := export(t, chart.Build(tl, nil))
	var states, lives time.Duration
	for path, length := range got.lengths {
		leaf := path[strings.LastIndex(path, "/")+1:]
		if slices.Contains([]string{"on-cpu", "runnable", "blocked"}, leaf) || strings.HasPrefix(leaf, "joining") {
			states += length
		}
	}
	for _, thread := range tl.Root().Threads {
		lives += thread.End - thread.Start
	}
	if states != lives || len(got.flows) != 201 {
		t.Errorf("states cover %v of %v, with %d of 201 flows", states, lives, len(got.flows))
	}
}

func TestNamesStayText(t *testing.T) {
	got := export(t, chart.Build(sample.Crash(t, sample.Names{Thread: sample.Hostile, Function: sample.Hostile, File: sample.Hostile})))
	if !utf8.Valid(got.raw) || bytes.ContainsAny(got.raw, "\x1b<\u202e") {
		t.Error("the file has raw markup, escapes or invalid UTF-8")
	}
	for _, path := range []string{sample.Escaped, "7 events were lost", "main/on-cpu/create key 3/code-unloaded: cache_init created key 3"} {
		if _, ok := got.lengths[path]; !ok {
			t.Errorf("no slice %s", path)
		}
	}
}

func TestReportsAFailedWrite(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	if err := perfetto.Write(w, chart.Build(sample.Deadlock(t), nil)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
