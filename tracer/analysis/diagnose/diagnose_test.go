package diagnose

import (
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

func lateUse(pid int, base uint64) *story {
	s := newStoryAt(pid, base)
	s.uses(s.main, lateUser(s), trace.RouteOperand)
	return s
}

// The stories differ in their ids, addresses and line numbers.
func TestOneBugInTwoProcessesIsOneFinding(t *testing.T) {
	deathTest := newStoryAt(50, 1<<40)
	deathTest.crash(deathTest.main, sigABRT, deathTest.in("abort", deathTest.fn(deathTest.app, "main")))
	all := Findings(timeline.Fold(slices.Concat(deathTest.end(), lateUse(100, 1<<41).end(), lateUse(200, 1<<42).end())...))
	if len(all) != 1 || all[0].Count != 2 || all[0].PID != 100 || !slices.Equal(all[0].Command, []string{"app"}) {
		t.Fatalf("want one finding of process 100 with a count of 2, got %+v", all)
	}

	other := newStory()
	lateUser(other)
	if a, b := all[0].Fingerprint, other.findings()[0].Fingerprint; a == b || len(a) != 16 {
		t.Errorf("two bugs have the fingerprints %q and %q", a, b)
	}
}

func TestRootCauseComesFirst(t *testing.T) {
	s := newStory()
	for i := range leakyLoads {
		lib := s.load("libplugin.so")
		s.createKey(i, s.fn(lib, "init"), noObject, nil)
		s.unload(lib)
	}
	s.uses(s.main, lateUser(s), trace.RouteOperand)
	var got []string
	for _, f := range s.findings() {
		got = append(got, f.Severity.String()+" "+f.Class)
	}
	if want := []string{"error static-order", "warning key-leak"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongNamesStayWithinTheBound(t *testing.T) {
	s := newStory()
	logger := lateUser(s)
	s.uses(s.main, logger, trace.RouteOperand)
	for _, l := range s.functions {
		l.Frames[0].Function += strings.Repeat("é", 5000)
	}
	logger.Variable.Type = "Table<" + strings.Repeat("Cell<int>, ", 100) + "int>"
	s.want(t, "error static-order", "logger (Table<…>)")
}

func TestShortNames(t *testing.T) {
	for long, want := range map[string]string{
		"std::vector<Sink, std::allocator<Sink> >::~vector":                                       "std::vector<Sink>::~vector",
		"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >::append": "std::string::append",
		"(anonymous namespace)::drain[abi:cxx11]":                                                 "drain",
	} {
		if got := short(long); got != want {
			t.Errorf("short(%q) = %q, want %q", long, got, want)
		}
	}
}

// A damaged trace may lack any event, and any field that can be nil.
func TestIncompleteTraces(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 3000 {
		s := newStory()
		lib := s.load("libplugin.so")
		fn := func() *trace.Location {
			return []*trace.Location{nil, {Addr: 1}, s.fn(lib, "a"), s.fn(s.app, "b"), s.fn(s.libc, "exit")}[random.Intn(5)]
		}
		stack := func() *trace.Stack {
			return []*trace.Stack{nil, {}, {Locations: []*trace.Location{fn(), fn(), fn()}}}[random.Intn(3)]
		}
		pointers := []trace.Pointer{{}, {Addr: 1 << 20}, s.global(lib, "x"), {Addr: 1 << 21, Variable: &trace.Variable{}}}
		data := func() trace.Pointer { return pointers[random.Intn(4)] }
		tid := func() int { return []int{0, s.main, s.main, s.main + 1, s.main + 2}[random.Intn(5)] }
		module := func() *trace.Module { return []*trace.Module{nil, lib}[random.Intn(2)] }
		for range random.Intn(40) {
			at, kind := s.at(tid()), trace.DestructorKind(random.Intn(4))
			events := []trace.Event{
				&trace.ThreadCreate{At: at, Child: tid(), Handle: 1, Routine: fn(), Stack: stack()}, &trace.ThreadExit{At: at},
				&trace.Register{At: at, Kind: kind, Function: fn(), Object: data(), Stack: stack()},
				&trace.Call{At: at, Kind: kind, Function: fn(), Object: data(), Round: 4}, &trace.Return{At: at, Left: uint64(random.Intn(2))},
				&trace.KeyCreate{At: at, Holder: data(), Destructor: fn(), Stack: stack(), Recovered: random.Intn(2) == 0}, &trace.KeyDelete{At: at, Value: 1, Stack: stack()},
				&trace.Exit{At: at, Stack: stack()}, &trace.Dlclose{At: at, Module: module(), Stack: stack()}, &trace.Unload{At: at, Module: module()},
				&trace.Object{At: at, Action: trace.ObjectAction(random.Intn(3)), Module: module(), Stack: stack()}, &trace.Throw{At: at, Stack: stack()},
				&trace.Effect{At: at, Function: fn(), Touches: []trace.Touch{{Data: data(), Access: trace.Access(random.Intn(128))}}},
			}
			s.add(events[random.Intn(len(events))])
		}
		s.add(&trace.Capture{At: s.at(tid()), Reason: trace.CaptureReason(random.Intn(5)), Signal: sigABRT, Code: random.Intn(2)})
		for range random.Intn(12) {
			at, frame := s.last(tid()), random.Intn(9)-2
			events := []trace.Event{
				&trace.ThreadCapture{At: at, Stack: stack(), Interrupted: frame * random.Intn(2), Wait: trace.Wait{Kind: trace.WaitKind(random.Intn(13)), On: data(), Owner: tid()}},
				&trace.Use{At: at, Frame: frame, Data: data(), Route: trace.Route(random.Intn(6))}, &trace.Holder{At: at, Target: tid(), Data: data()},
				&trace.Binding{At: at, Own: fn(), Bound: fn(), Frame: frame}, &trace.Imbalance{At: at, Function: fn(), Caller: fn()}, &trace.KeyValue{At: at},
				&trace.Release{At: at, Data: data(), Function: fn(), Handler: fn(), Access: trace.Access(random.Intn(128)), Null: frame > 0},
				&trace.Dangling{At: at, Frame: frame, Function: fn(), Object: data().Addr},
			}
			s.add(events[random.Intn(len(events))*random.Intn(2)])
		}
		for _, f := range s.findings() {
			if text := explanation(f); f.Summary == "" || strings.Contains(text, "%!") {
				t.Fatalf("%s says %q", f.Class, text)
			}
		}
	}
}

// The time for each handler and thread should not grow with their number.
func BenchmarkFindings(b *testing.B) {
	for _, n := range []int{10_000, 40_000} {
		s := newStory()
		destroy := s.fn(s.app, "Item::~Item")
		for i := range n {
			s.atexit(destroy, trace.Pointer{Addr: uint64(1<<32 + 64*i)})
			s.run(s.main, trace.ExitHandler, destroy, trace.Pointer{Addr: uint64(1<<32 + 64*i)})
			s.finish(s.spawn(s.fn(s.app, "work")))
		}
		s.uses(s.main, lateUser(s), trace.RouteOperand)
		tl := timeline.Fold(s.end()...)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				Findings(tl)
			}
		})
	}
}
