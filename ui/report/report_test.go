package report

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/profile"
)

var update = flag.Bool("update", false, "rewrite the expected reports in testdata")

const µs = time.Microsecond

func at(t time.Duration, tid int) trace.At { return trace.At{Time: t * µs, PID: 100, TID: tid} }

// program makes up code and data, and gives every name the same prefix.
type program struct {
	prefix         string
	app, lib, libc *trace.Module
}

func newProgram(prefix string) program {
	return program{prefix, &trace.Module{Path: "/bin/" + prefix + "app", Main: true},
		&trace.Module{Path: "/lib/" + prefix + "libcache.so"}, &trace.Module{Path: "/lib/libc.so.6", System: true}}
}

func (p program) code(m *trace.Module, function string, line int) *trace.Location {
	l := &trace.Location{Module: m, Addr: uint64(crc32.ChecksumIEEE([]byte(function))), Frames: []trace.Frame{{Function: p.prefix + function, Line: line}}}
	if line > 0 {
		l.Frames[0].File = "/src/" + p.prefix + "main.c"
	}
	return l
}

func (p program) stack(locations ...*trace.Location) *trace.Stack {
	return &trace.Stack{Locations: append(locations, p.code(p.libc, "start", 0)), Complete: true}
}

func (p program) data(name string) trace.Pointer {
	return trace.Pointer{Addr: 8, Variable: &trace.Variable{Module: p.app, Name: p.prefix + name}}
}

func (p program) begin(verb string) []trace.Event {
	return []trace.Event{
		&trace.Begin{Verb: verb, Backend: "ebpf", Reason: p.prefix + "chosen by --backend", Command: []string{p.prefix + "app"}},
		&trace.Exec{At: at(0, 100), Path: p.app.Path, Command: []string{p.prefix + "app", "two words"}},
	}
}

func end(t time.Duration, outcome trace.Outcome) []trace.Event {
	return []trace.Event{&trace.ProcessExit{At: at(t, 100), Outcome: outcome}, &trace.End{At: trace.At{Time: t * µs}, Outcome: outcome}}
}

// busy has a bit of everything, and hangs in an exit handler.
func (p program) busy() ([]trace.Event, []trace.Finding) {
	main, work := p.code(p.app, "main", 31), p.code(p.app, "work", 10)
	stop, flush := p.code(p.app, "Pool::~Pool", 20), p.code(p.app, "flush", 5)
	idle := p.stack(p.code(p.libc, "pthread_cond_wait", 0), work)
	object := func(t time.Duration, action trace.ObjectAction, api string) trace.Event {
		return &trace.Object{At: at(t, 100), Action: action, Runtime: p.prefix + "Runtime", Type: "Env", API: api, Thread: 101, Stack: p.stack(main)}
	}
	events := append(p.begin("run"),
		&trace.Note{Text: p.prefix + "thread states come from perf", Routine: true},
		&trace.Gap{Kind: trace.GapLost, Lost: 3, Text: p.prefix + "3 events did not fit the buffer"},
		&trace.KeyCreate{At: at(10, 100), Key: 3, Holder: p.data("cache_key"), Destructor: flush},
		object(20, trace.ObjectCreated, "CreateEnv"))
	for tid := 101; tid <= 106; tid++ {
		events = append(events, &trace.ThreadCreate{At: at(100, 100), Child: tid, Routine: work}, &trace.StateChange{At: at(100, tid), State: trace.Blocked})
	}
	events = append(events, object(110, trace.ObjectAdopted, ""), &trace.ThreadName{At: at(110, 101), Name: p.prefix + "io"})
	for i, tid := range []int{105, 106} {
		start := time.Duration(200 + 3000*i)
		events = append(events,
			&trace.Call{At: at(start, tid), Function: flush, Key: 3, Round: 1},
			&trace.StateChange{At: at(start+1000, tid), State: trace.OnCPU},
			&trace.Return{At: at(start+1500, tid)}, &trace.ThreadExit{At: at(start+1510, tid)})
	}
	events = append(events,
		&trace.Dlclose{At: at(5000, 100), Module: p.lib, Stack: p.stack(main)},
		&trace.Call{At: at(5010, 100), Kind: trace.ELFDestructor, Function: &trace.Location{Module: p.lib, Addr: 0x1130}},
		&trace.Call{At: at(5020, 100), Kind: trace.ExitHandler, Function: p.code(p.lib, "Cache::~Cache", 0)},
		&trace.Return{At: at(5030, 100)}, &trace.Return{At: at(5040, 100)},
		&trace.Unload{At: at(5090, 100), Module: p.lib}, &trace.DlcloseReturn{At: at(5100, 100)},
		&trace.Exit{At: at(6000, 100), Status: 2, Stack: p.stack(main, p.code(p.app, "_start", 0))})
	for i, function := range []*trace.Location{p.code(p.libc, "a", 0), p.code(p.libc, "b", 0), flush, flush, flush, flush, flush} {
		start := time.Duration(6010 + 10*i)
		events = append(events, &trace.Call{At: at(start, 100), Kind: trace.ExitHandler, Function: function}, &trace.Return{At: at(start+5, 100)})
	}
	events = append(events,
		&trace.Call{At: at(7000, 100), Kind: trace.ExitHandler, Function: stop, Object: p.data("pool")},
		object(7001, trace.ObjectReleased, "ReleaseEnv"),
		&trace.StateChange{At: at(7010, 100), State: trace.Blocked},
		&trace.Capture{At: at(1e6, 0), Reason: trace.CaptureTimeout},
		&trace.ThreadCapture{At: at(1e6, 100), Stack: p.stack(p.code(p.libc, "pthread_join", 0), stop), Wait: trace.Wait{Kind: trace.WaitJoin, Owner: 101}},
		&trace.ThreadCapture{At: at(1e6, 101), Wait: trace.Wait{Kind: trace.WaitMutex, On: p.data("lock"), Owner: 106},
			Stack: &trace.Stack{Locations: []*trace.Location{{Module: p.lib, Addr: 0x1200}, {Addr: 0x7000, Guessed: true}}}})
	for tid := 102; tid <= 104; tid++ {
		events = append(events, &trace.ThreadCapture{At: at(1e6, tid), Stack: idle, Wait: trace.Wait{Kind: trace.WaitCondition, On: trace.Pointer{Addr: uint64(tid)}}})
	}
	return append(events, end(1e6, trace.Outcome{Kind: trace.OutcomeTimeout})...), []trace.Finding{{
		Class: "teardown-deadlock", Severity: trace.SeverityError, Confidence: trace.Proven, Count: 1, PID: 100, Title: p.prefix + "teardown waits for ever",
		Summary:   p.prefix + `The exit handler Pool::~Pool waits to join thread 2 "io", which waits for the mutex lock. Thread 7 exited while it held that mutex.`,
		Meanwhile: p.prefix + "3 threads were idle.", Fix: p.prefix + "unlock the mutex on every path.",
		Evidence: []trace.Step{
			{Time: 4710 * µs, Thread: p.prefix + "thread 7", Text: p.prefix + "work returned"},
			{Time: 7000 * µs, Thread: "main", Text: "Pool::~Pool" + strings.Repeat(" went on", 10) + " to join", Source: stop.Frames[0], Stack: idle},
		},
	}, {Class: "thread-leak", Count: 2, PID: 100, Title: "threads were never joined", Summary: "Two were not."}}
}

func (p program) crash() []trace.Event {
	even, odd := p.code(p.app, "even", 3), p.code(p.app, "odd", 7)
	odd.Frames = slices.Insert(odd.Frames, 0, trace.Frame{Function: "step", File: "step.h", Line: 2})
	return slices.Concat(p.begin("run"), []trace.Event{
		&trace.Capture{At: at(900, 100), Reason: trace.CaptureSignal, Signal: 11, Code: 1, Fault: trace.Pointer{Addr: 8}, Message: p.prefix + "two\nlines\n"},
		&trace.ThreadCapture{At: at(900, 100), Stack: p.stack(append(slices.Repeat([]*trace.Location{even, odd}, 500), p.code(p.app, "main", 31))...)},
	}, end(1000, trace.Outcome{Kind: trace.OutcomeSignal, Signal: 11}))
}

func render(tb testing.TB, r *Report, options Options) string {
	tb.Helper()
	var b strings.Builder
	if err := r.Text(&b, options); err != nil {
		tb.Fatal(err)
	}
	return b.String()
}

func asJSON(tb testing.TB, r *Report) string {
	tb.Helper()
	var b strings.Builder
	if err := r.JSON(&b); err != nil || !json.Valid([]byte(b.String())) {
		tb.Fatal(err, b.String())
	}
	return b.String()
}

func TestText(t *testing.T) {
	p := newProgram("")
	events, findings := p.busy()
	busy := New(timeline.Fold(events...), findings)
	healthy := New(timeline.Fold(append(p.begin("run"), end(1500, trace.Outcome{Kind: trace.OutcomeExit})...)...), nil)
	for name, got := range map[string]string{
		"hang_full":  render(t, busy, Options{}),
		"hang_brief": render(t, busy, Options{Brief: true}),
		"crash":      render(t, New(timeline.Fold(p.crash()...), nil), Options{Brief: true}),
		"healthy":    render(t, healthy, Options{Brief: true}),
	} {
		path := filepath.Join("testdata", name+".txt")
		if *update {
			_ = os.WriteFile(path, []byte(got), 0o644)
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", path, err, diff)
		}
	}
}

func TestJSONContract(t *testing.T) {
	for want, outcome := range map[string]trace.Outcome{
		`{"kind":"exit","code":0}`:             {Kind: trace.OutcomeExit},
		`{"kind":"signal","signal":"SIGABRT"}`: {Kind: trace.OutcomeSignal, Signal: 6, Code: 1},
		`{"kind":"timeout"}`:                   {Kind: trace.OutcomeTimeout, Signal: 9},
		`{"kind":"unknown"}`:                   {Kind: 99},
	} {
		var compact bytes.Buffer
		_ = json.Compact(&compact, []byte(asJSON(t, New(timeline.Fold(end(1, outcome)...), nil))))
		for _, part := range []string{`"version":1`, `"outcome":` + want, `"gaps":[]`, `"findings":[]`, `"suppressed":0`, `"lost_events":0`} {
			if !strings.Contains(compact.String(), part) || strings.Contains(compact.String(), "null") {
				t.Errorf("want %s and no null in %s", part, &compact)
			}
		}
	}
}

func checkPrintable(tb testing.TB, s string) {
	tb.Helper()
	if i := strings.IndexFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !utf8.ValidString(s) {
		tb.Errorf("the report is not plain text at byte %d: %q", i, s)
	}
}

func TestNamesStayText(t *testing.T) {
	p := newProgram("\x1b[2J\n::error \xff\u009b\u202e")
	events, findings := p.busy()
	for _, r := range []*Report{New(timeline.Fold(events...), findings), New(timeline.Fold(p.crash()...), nil)} {
		plain := render(t, r, Options{})
		checkPrintable(t, plain)
		checkPrintable(t, asJSON(t, r))
		colored := render(t, r, Options{Color: true})
		stripped := colored
		for _, s := range []style{"0", bold, dim, red, yellow, green, cyan} {
			stripped = strings.ReplaceAll(stripped, "\x1b["+string(s)+"m", "")
		}
		if colored == plain || stripped != plain || !strings.Contains(plain, `\x1b[2J\n::error`) {
			t.Errorf("colour should only add styles to escaped names:\n%s", cmp.Diff(plain, stripped))
		}
	}
}

func TestLargeTracesGiveShortReports(t *testing.T) {
	p := newProgram("")
	events := p.begin("run")
	for i := range 3000 {
		child := trace.At{Time: µs, PID: 50_000 + i, TID: 50_000 + i}
		events = append(events, &trace.ThreadCreate{At: at(1, 100), Child: 101 + i}, &trace.Gap{Text: fmt.Sprint("gap ", i)},
			&trace.ProcessStart{At: child, Parent: 100}, &trace.Exec{At: child, Path: fmt.Sprint("test", i)},
			&trace.ProcessExit{At: child, Outcome: trace.Outcome{Kind: trace.OutcomeSignal, Signal: 6}})
	}
	events = append(events, &trace.Exit{At: at(2, 100)})
	for i := range time.Duration(20_000) {
		m := []*trace.Module{p.app, p.lib, p.libc}[i%3]
		events = append(events, &trace.Call{At: at(3+i, 100), Kind: trace.ExitHandler, Function: &trace.Location{Module: m, Addr: uint64(i)}}, &trace.Return{At: at(3+i, 100)})
	}
	events = append(events, &trace.Capture{At: at(30_000, 100)})
	for i := range 3000 {
		events = append(events, &trace.ThreadCapture{At: at(30_000, 101+i), Stack: p.stack(p.code(p.app, "idle", 1))})
	}
	tl := timeline.Fold(append(events, end(30_000, trace.Outcome{Kind: trace.OutcomeExit})...)...)
	r := New(tl, nil)
	full, brief := render(t, r, Options{}), render(t, r, Options{Brief: true})
	if strings.Count(full, "\n") > 150 || strings.Count(brief, "\n") > 10 || len(asJSON(t, r)) > 50_000 || full != render(t, New(tl, nil), Options{}) {
		t.Errorf("the report is too long, or differs from run to run:\n%s\n%s", brief, full)
	}
	for _, want := range []string{"3,000 threads (2, 3, 4, 5 and 2,996 more;", "20,000 exit handlers of app and libcache.so", "2,991 other gaps"} {
		if !strings.Contains(full, want) {
			t.Errorf("want %q in:\n%s", want, full)
		}
	}
}

func TestGapsComeLastByKind(t *testing.T) {
	events := newProgram("").crash()
	for i := range 60 {
		events = append(events, &trace.Gap{Kind: trace.GapLibrary, Text: fmt.Sprint("library ", i)})
	}
	events = append(events, &trace.Gap{Kind: trace.GapStates, Text: "no perf"}, &trace.Gap{Kind: trace.GapLost, Text: "overrun"})
	r := New(timeline.Fold(events...), nil)
	for got, end := range map[string]string{
		render(t, r, Options{Brief: true}): "Gaps\n  Lost events: overrun\n  Probed late: library 0 (and 59 more)\n  Missing thread states: no perf\n",
		render(t, r, Options{}):            "    library 8\n    51 other gaps\n  Missing thread states:\n    no perf\n",
	} {
		if !strings.HasPrefix(got, "crash: ") || !strings.HasSuffix(got, end) {
			t.Errorf("want the crash first, and %q last:\n%s", end, got)
		}
	}
}

// FuzzTrace reads any one block, with its checksum made right, and does all that ortrace does with a timeline.
func FuzzTrace(f *testing.F) {
	const fileHeader, blockHeader = 12, 8
	p := newProgram("")
	events, _ := p.busy()
	unpacker, _ := zstd.NewReader(nil)
	var header []byte
	for _, seed := range [][]trace.Event{events, p.crash(), {
		&trace.ThreadCreate{At: at(1, 100), Child: 101}, &trace.Join{At: at(2, 101), Target: 100},
		&trace.StateTotals{At: at(9, 101), OnCPU: 1, Blocked: 2}, &trace.Register{At: at(9, 100)}, &trace.Cancel{At: at(9, 100), Target: 101},
		&trace.ProcessStart{At: trace.At{PID: 7}, Parent: 100, ParentThread: 101, Forked: true}, &trace.Exec{At: at(10, 100), Caller: 101},
		&trace.Throw{At: at(11, 100)}, &trace.KeyDelete{At: at(11, 100)}, &trace.ThreadQuit{At: at(12, 100)},
	}} {
		var file bytes.Buffer
		w := trace.NewWriter(&file)
		for _, e := range seed {
			_ = w.Write(e)
		}
		if err := w.Flush(); err != nil {
			f.Fatal(err)
		}
		// A mutation of compressed bytes seldom gets past the decompressor, so store the columns plain too.
		var plain []byte
		block := bytes.NewBuffer(file.Bytes()[fileHeader+blockHeader:])
		f.Add(slices.Clone(block.Bytes()))
		for range 3 {
			size, _ := binary.ReadUvarint(block)
			stored, _ := binary.ReadUvarint(block)
			column := block.Next(int(stored))
			if stored != size {
				column, _ = unpacker.DecodeAll(column, nil)
			}
			plain = append(binary.AppendUvarint(binary.AppendUvarint(plain, size), size), column...)
		}
		header = file.Bytes()[:fileHeader]
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		size := binary.LittleEndian.AppendUint32(nil, uint32(len(payload)))
		sum := binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(slices.Concat(size, payload)))
		tl, err := timeline.Decode(bytes.NewReader(slices.Concat(header, size, sum, payload)))
		if err != nil {
			return
		}
		r := New(tl, nil)
		checkPrintable(t, render(t, r, Options{}))
		checkPrintable(t, asJSON(t, r))
		if err := profile.Write(io.Discard, tl, nil); err != nil {
			t.Fatal(err)
		}
	})
}

func TestCrashSite(t *testing.T) {
	p := newProgram("")
	main, raise := p.code(p.app, "main", 7), p.code(p.libc, "raise", 0)
	for want, c := range map[string]struct {
		capture trace.Capture
		thread  trace.ThreadCapture
	}{
		"faulted in main (main.c:7), on a call to address 0x0.": {trace.Capture{Signal: 11, Code: 1}, trace.ThreadCapture{Stack: p.stack(&trace.Location{}, main)}},
		"faulted in main (main.c:7), on address 0x8 in table.": {trace.Capture{Signal: 11, Code: 2, Fault: p.data("table")},
			trace.ThreadCapture{Stack: p.stack(raise, p.code(p.app, "crash_handler", 2), main), Interrupted: 2}},
		"aborted in raise.":           {trace.Capture{Signal: 6, Code: -6}, trace.ThreadCapture{Stack: p.stack(raise, p.code(p.app, "_start", 0))}},
		"aborted in main (main.c:7).": {trace.Capture{Signal: 6, Code: -6}, trace.ThreadCapture{Stack: p.stack(raise, main)}},
	} {
		c.capture.At, c.capture.Reason, c.thread.At = at(2, 100), trace.CaptureSignal, at(2, 100)
		got := New(timeline.Fold(&trace.ThreadCreate{At: at(1, 100), Child: 101}, &c.capture, &c.thread), nil).Processes[0]
		if !strings.HasSuffix(got.Summary, "The main thread "+want) || got.Capture.Missed != 1 {
			t.Errorf("got %q with %d missed threads, want %q with 1", got.Summary, got.Capture.Missed, want)
		}
	}
}
