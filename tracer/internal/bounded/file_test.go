//go:build linux

package bounded

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/diagnose"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const server = 100

// story writes the events of a server to a File, and folds them all for comparison.
type story struct {
	tb    testing.TB
	path  string
	file  *File
	whole timeline.Builder
	rng   *rand.Rand
	now   time.Duration
	ids   int
	main  *trace.Module
	// prunings counts the files that have been replaced.
	prunings int
}

func newStory(tb testing.TB, limit int64) *story {
	tb.Helper()
	s := &story{tb: tb, path: filepath.Join(tb.TempDir(), "t.ortrace"), rng: rand.New(rand.NewPCG(1, 2)), ids: server}
	first, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE, 0o640)
	if err == nil {
		defer first.Close()
		s.file, err = New(first, limit)
	}
	if err != nil {
		tb.Fatal(err)
	}
	s.main = &trace.Module{Path: "/bin/server", Main: true, Start: 0x1000, End: 0x2000}
	s.tell(&trace.Begin{Verb: "run"}, &trace.ProcessStart{At: s.at(server)},
		&trace.Exec{At: s.at(server), Path: "/bin/server"}, &trace.Load{At: s.at(server), Module: s.main})
	return s
}

// at moves the clock by an amount that does not compress.
func (s *story) at(tid int) trace.At {
	s.now += time.Duration(1 + s.rng.IntN(1<<24))
	return trace.At{Time: s.now, PID: server, TID: tid}
}

func (s *story) in(pid int) trace.At { return trace.At{Time: s.at(pid).Time, PID: pid, TID: pid} }

func (s *story) id() int { s.ids++; return s.ids }

func (s *story) tell(events ...trace.Event) {
	s.tb.Helper()
	for _, event := range events {
		s.whole.Add(event)
		before := s.file.generation
		if err := s.file.Write(event); err != nil {
			s.tb.Fatal(err)
		}
		if s.file.generation == before {
			continue
		}
		s.prunings++
		if both := before.size + s.file.size; both > s.file.limit {
			s.tb.Fatalf("a file and its copy took %d bytes of %d", both, s.file.limit)
		}
	}
}

func function(m *trace.Module, name string) *trace.Location {
	addr := m.Start + uint64(len(name))
	return &trace.Location{Module: m, Addr: addr, Entry: addr, Frames: []trace.Frame{{Function: name}}}
}

func (s *story) stack(m *trace.Module, name string) *trace.Stack {
	return &trace.Stack{Locations: []*trace.Location{function(m, name), function(s.main, "main")}}
}

func (s *story) start(creator int) int {
	tid := s.id()
	s.tell(&trace.ThreadCreate{
		At: s.at(creator), Child: tid, Handle: uint64(tid),
		Routine: function(s.main, "serve"), Stack: s.stack(s.main, "spawn"),
	})
	return tid
}

func (s *story) finish(tid int) {
	s.tell(&trace.ThreadExit{At: s.at(tid)}, &trace.Join{At: s.at(server), Target: tid, Handle: uint64(tid)})
}

func (s *story) load(tid int, name string, start uint64, key int) *trace.Module {
	m := &trace.Module{Path: name, Start: start, End: start + 0x1000}
	s.tell(&trace.Load{At: s.at(tid), Module: m, Stack: s.stack(s.main, "open_plugin")},
		&trace.KeyCreate{At: s.at(tid), Key: key, Destructor: function(m, "release"), Stack: s.stack(m, "make_key")})
	return m
}

func (s *story) unload(m *trace.Module, inside func()) {
	s.tell(&trace.Dlclose{At: s.at(server), Module: m, Stack: s.stack(s.main, "close_plugin")})
	inside()
	s.tell(&trace.Unload{At: s.at(server), Module: m, Since: s.now}, &trace.DlcloseReturn{At: s.at(server)})
}

func (s *story) fork() int {
	pid := s.id()
	s.tell(&trace.ProcessStart{At: s.in(pid), Parent: server, ParentThread: server, Forked: true})
	return pid
}

// round is the uneventful life of a thread, a library with a key and a handler, and a child.
func (s *story) round(meanwhile func()) {
	tid := s.start(server)
	m := s.load(tid, "/lib/tidy.so", 0x9000, 5)
	s.tell(&trace.Register{At: s.at(tid), Kind: trace.ExitHandler, Function: function(m, "tidy"), Owner: m})
	for range 8 {
		s.tell(&trace.StateChange{At: s.at(server), State: trace.Blocked}, &trace.StateChange{At: s.at(server)})
	}
	s.tell(&trace.Call{At: s.at(tid), Key: 5, Round: 1, Function: function(m, "release")}, &trace.Return{At: s.at(tid)})
	s.finish(tid)
	s.tell(&trace.ProcessExit{At: s.in(s.fork()), Outcome: trace.Outcome{Kind: trace.OutcomeExit}})
	meanwhile()
	s.unload(m, func() {
		s.tell(&trace.Call{At: s.at(server), Kind: trace.ExitHandler, Function: function(m, "tidy")},
			&trace.KeyDelete{At: s.at(server), Key: 5, Stack: s.stack(m, "tidy")}, &trace.Return{At: s.at(server)})
	})
}

// until repeats a step until the file has been pruned a number of times more.
func (s *story) until(prunings int, step func()) {
	for end := s.prunings + prunings; s.prunings < end; {
		step()
	}
}

func (s *story) churn(prunings int) { s.until(prunings, func() { s.round(func() {}) }) }

// end returns the timelines of the file and of all that was told.
func (s *story) end() (kept, whole *timeline.Timeline) {
	s.tb.Helper()
	if err := s.file.Close(); err != nil {
		s.tb.Fatal(err)
	}
	kept, err := timeline.Read(s.path)
	if err != nil || kept.CutShort {
		s.tb.Fatalf("the trace is not whole: %v", err)
	}
	if files, _ := os.ReadDir(filepath.Dir(s.path)); len(files) != 1 {
		s.tb.Errorf("the directory has %v", files)
	}
	return kept, s.whole.Finish()
}

func summaries(tl *timeline.Timeline) (list []string) {
	for _, f := range diagnose.Findings(tl) {
		list = append(list, f.Class+" "+f.Confidence.String()+" "+f.Fingerprint)
	}
	return list
}

func hasGap(tl *timeline.Timeline, kind trace.GapKind) bool {
	return slices.ContainsFunc(tl.Gaps, func(g *trace.Gap) bool { return g.Kind == kind })
}

func TestACrashOnAnOldKeyIsStillExplained(t *testing.T) {
	s := newStory(t, MinSize)
	maker := s.start(server)
	leaky := s.load(maker, "/lib/leaky.so", 0x5000, 1)
	s.finish(maker)
	veteran := s.start(server)
	s.churn(1)
	s.unload(leaky, func() {})
	s.churn(2)
	release := function(leaky, "release")
	fault := trace.Pointer{Addr: release.Addr}
	s.tell(&trace.Call{At: s.at(veteran), Key: 1, Round: 1, Function: release},
		&trace.Capture{At: s.at(veteran), Reason: trace.CaptureSignal, Signal: 11, Code: 1, Fault: fault},
		&trace.ThreadCapture{At: s.at(veteran), Stack: &trace.Stack{Locations: []*trace.Location{release}}},
		&trace.ProcessExit{At: s.at(server), Outcome: trace.Outcome{Kind: trace.OutcomeSignal, Signal: 11}})
	kept, whole := s.end()

	got, want := summaries(kept), summaries(whole)
	if !slices.Equal(got, want) || len(want) != 1 || !strings.HasPrefix(want[0], "code-unloaded proven") {
		t.Errorf("got %q, want %q", got, want)
	}
	if kept.Counts != whole.Counts || hasGap(kept, trace.GapLost) || !hasGap(kept, trace.GapDropped) {
		t.Errorf("got %+v with the gaps %v, want %+v", kept.Counts, kept.Gaps, whole.Counts)
	}
	root := kept.Root()
	if root.Keys[0].Created.Thread.TID != maker || len(root.StrayDeletes) > 0 || len(root.Pending()) > 0 {
		t.Errorf("the first key is %+v, with %d stray deletes", root.Keys[0], len(root.StrayDeletes))
	}
	if got, want := root.Main().Times(0, s.now), whole.Root().Main().Times(0, s.now); got != want {
		t.Errorf("the main thread's times are %v, want %v", got, want)
	}
	if info, _ := os.Stat(s.path); info.Mode().Perm() != 0o640 {
		t.Errorf("the mode has become %v", info.Mode())
	}
}

func TestAChildKeepsWhatItInherited(t *testing.T) {
	s := newStory(t, MinSize)
	var child int
	s.round(func() { child = s.fork() })
	s.churn(2)
	s.tell(&trace.KeyDelete{At: s.in(child), Key: 5})
	kept, _ := s.end()
	p := kept.Processes[slices.IndexFunc(kept.Processes, func(p *timeline.Process) bool { return p.PID == child })]
	if len(p.StrayDeletes) != 0 || len(p.Keys) != 1 || len(p.Pending()) != 1 || len(p.Modules) != 2 {
		t.Errorf("the child has %d keys, %d handlers and %d modules", len(p.Keys), len(p.Pending()), len(p.Modules))
	}
}

func TestWhatWentWrongOutlastsWhatDidNot(t *testing.T) {
	s := newStory(t, MinSize)
	crashed := s.fork()
	s.tell(&trace.ProcessExit{At: s.in(crashed), Outcome: trace.Outcome{Kind: trace.OutcomeSignal, Signal: 6}})
	// A finished thread is cited by a warning.
	tid, revive := s.start(server), function(s.main, "revive")
	s.tell(&trace.KeyCreate{At: s.at(server), Key: 2, Destructor: revive})
	for round := 1; round <= 4; round++ {
		s.tell(&trace.Call{At: s.at(tid), Key: 2, Round: round, Function: revive},
			&trace.Return{At: s.at(tid), Left: uint64(round / 4)})
	}
	s.finish(tid)
	s.churn(2)
	kept, whole := s.end()
	if got, want := summaries(kept), summaries(whole); !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("got %q, want %q", got, want)
	}
	if kept.Processes[1].PID != crashed {
		t.Error("the child that crashed was dropped")
	}
}

func TestASignalAndAFailureOutlastTheirThread(t *testing.T) {
	s := newStory(t, MinSize)
	tid := s.start(server)
	s.tell(&trace.Signal{At: s.at(tid), Number: 15, Step: trace.SignalHandled}, &trace.KeyCreate{At: s.at(tid), Errno: 11})
	s.finish(tid)
	s.until(1, func() { s.finish(s.start(server)) })
	if kept, _ := s.end(); kept.Root().Stop == nil || len(kept.Root().FailedKeys) != 1 {
		t.Errorf("the stop signal is %v, and the failed keys are %v", kept.Root().Stop, kept.Root().FailedKeys)
	}
}

func TestARelayOfThreadsIsDropped(t *testing.T) {
	s := newStory(t, MinSize)
	runner := s.start(server)
	s.until(2, func() {
		next := s.start(runner)
		s.finish(runner)
		runner = next
	})
	if kept, whole := s.end(); kept.Counts != whole.Counts || hasGap(kept, trace.GapLost) || summaries(kept) != nil {
		t.Errorf("got %+v and %q, want %+v", kept.Counts, summaries(kept), whole.Counts)
	}
}

func TestTheLimitHoldsWhenTooMuchIsAlive(t *testing.T) {
	s := newStory(t, MinSize)
	s.load(server, "/lib/leaky.so", 0x5000, 1)
	s.until(2, func() { s.start(server) })
	kept, _ := s.end()
	if root := kept.Root(); !hasGap(kept, trace.GapLost) || len(root.Keys) != 1 || root.Path != "/bin/server" {
		t.Errorf("%s has %d keys and the gaps %v", root.Path, len(root.Keys), kept.Gaps)
	}
}

func TestAFileThatIsRenamedKeepsItsNewName(t *testing.T) {
	s := newStory(t, MinSize)
	if err := os.Rename(s.path, s.path+".moved"); err != nil {
		t.Fatal(err)
	}
	s.path += ".moved"
	s.until(1, func() { s.finish(s.start(server)) })
	s.end()
}

// BenchmarkPrune is how long the recording is held up when a file of a 5 MB limit is full.
func BenchmarkPrune(b *testing.B) {
	s := newStory(b, 5_000_000)
	for s.file.size < s.file.room*9/10 {
		s.round(func() {})
		s.whole = timeline.Builder{}
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.file.pruned(); err != nil {
			b.Fatal(err)
		}
	}
}
