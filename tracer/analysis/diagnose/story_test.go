package diagnose

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// story writes the timeline of one process, an event each millisecond.
type story struct {
	events []trace.Event
	now    time.Duration
	// main is the pid. The other threads count on from it.
	main, lastTID int
	// base is where the next module goes. It stands for address randomization.
	base      uint64
	app, libc *trace.Module
	next      map[*trace.Module]uint64
	functions map[string]*trace.Location
}

func newStory() *story { return newStoryAt(100, 0x5500_0000_0000) }

func newStoryAt(pid int, base uint64) *story {
	s := &story{main: pid, lastTID: pid, base: base, next: map[*trace.Module]uint64{}, functions: map[string]*trace.Location{}}
	s.add(&trace.ProcessStart{At: s.at(pid)}, &trace.Exec{At: s.at(pid), Path: "/bin/app", Command: []string{"app"}, Arch: "amd64"})
	s.app, s.libc = s.load("app"), s.load("libc.so.6")
	s.app.Main, s.libc.System = true, true
	return s
}

func (s *story) add(events ...trace.Event) { s.events = append(s.events, events...) }

func (s *story) at(tid int) trace.At {
	s.now += time.Millisecond
	return trace.At{Time: s.now, PID: s.main, TID: tid}
}

// last is the moment of the latest event, as the parts of one capture share it.
func (s *story) last(tid int) trace.At { return trace.At{Time: s.now, PID: s.main, TID: tid} }

func (s *story) load(name string) *trace.Module {
	m := &trace.Module{Path: "/lib/" + name, Start: s.base, End: s.base + 1<<24, Bias: s.base}
	s.base = m.End
	s.add(&trace.Load{At: s.at(s.main), Module: m})
	return m
}

func (s *story) place(m *trace.Module) uint64 {
	s.next[m] += 0x100
	return m.Start + s.next[m]
}

// fn returns the start of a function.
func (s *story) fn(m *trace.Module, name string) *trace.Location {
	id := m.Path + name
	if l := s.functions[id]; l == nil || l.Module != m {
		addr := s.place(m)
		s.functions[id] = &trace.Location{Module: m, Addr: addr, Entry: addr, Frames: []trace.Frame{{Function: name, File: m.Name() + ".c", Line: s.main + int(s.next[m]>>8)}}}
	}
	return s.functions[id]
}

// in returns a stack that is in a function of libc, if one is named, called by the middle of the others.
func (s *story) in(libc string, callers ...*trace.Location) *trace.Stack {
	stack := &trace.Stack{Complete: true}
	if libc != "" {
		stack.Locations = append(stack.Locations, s.fn(s.libc, libc))
	}
	for _, l := range callers {
		middle := *l
		middle.Addr += 8
		stack.Locations = append(stack.Locations, &middle)
	}
	return stack
}

func (s *story) global(m *trace.Module, name string) trace.Pointer {
	addr := s.place(m)
	return trace.Pointer{Addr: addr, Variable: &trace.Variable{Module: m, Name: name, Addr: addr, Size: 32}}
}

func (s *story) threadLocal(name string) trace.Pointer {
	offset := s.place(s.app) - s.app.Start
	return trace.Pointer{Addr: 0x7f00_0000_0000 + offset, Variable: &trace.Variable{Module: s.app, Name: name, Addr: offset, Size: 32, TLS: true}}
}

func (s *story) spawn(routine *trace.Location) int {
	s.lastTID++
	s.add(&trace.ThreadCreate{At: s.at(s.main), Child: s.lastTID, Handle: uint64(s.lastTID) << 12, Routine: routine, Stack: s.in("pthread_create", s.fn(s.app, "start_worker"))})
	return s.lastTID
}

func (s *story) finish(tid int) { s.add(&trace.ThreadExit{At: s.at(tid)}) }

func (s *story) join(tid, target int) {
	s.add(&trace.Join{At: s.at(tid), Target: target, Handle: uint64(target) << 12, Stack: s.in("pthread_join", s.fn(s.app, "stop_worker"))})
}

func (s *story) createKey(index int, by *trace.Location, holder trace.Pointer, destructor *trace.Location) {
	s.add(&trace.KeyCreate{At: s.at(s.main), Key: index, Holder: holder, Destructor: destructor, Stack: s.in("pthread_key_create", by)})
}

func (s *story) register(tid int, kind trace.DestructorKind, fn *trace.Location, object trace.Pointer) {
	s.add(&trace.Register{At: s.at(tid), Kind: kind, Function: fn, Object: object, Owner: fn.Module, Stack: s.in("__cxa_atexit", s.fn(fn.Module, "setup"))})
}

func (s *story) atexit(fn *trace.Location, object trace.Pointer) {
	s.register(s.main, trace.ExitHandler, fn, object)
}

func (s *story) enter(tid int, kind trace.DestructorKind, fn *trace.Location, object trace.Pointer) {
	s.add(&trace.Call{At: s.at(tid), Kind: kind, Function: fn, Object: object})
}

func (s *story) leave(tid int) { s.add(&trace.Return{At: s.at(tid)}) }

func (s *story) run(tid int, kind trace.DestructorKind, fn *trace.Location, object trace.Pointer) {
	s.enter(tid, kind, fn, object)
	s.leave(tid)
}

func (s *story) enterKey(tid, index, round int, fn *trace.Location, value uint64) {
	s.add(&trace.Call{At: s.at(tid), Kind: trace.KeyDestructor, Function: fn, Object: trace.Pointer{Addr: value}, Key: index, Round: round})
}

func (s *story) exit(tid int) { s.add(&trace.Exit{At: s.at(tid), Stack: s.in("exit")}) }

func (s *story) unload(m *trace.Module) {
	s.add(&trace.Dlclose{At: s.at(s.main), Module: m, Stack: s.in("dlclose", s.fn(s.app, "unload_plugin"))},
		&trace.Unload{At: s.at(s.main), Module: m, Since: s.now}, &trace.DlcloseReturn{At: s.at(s.main)})
}

func (s *story) effect(fn *trace.Location, argument trace.Access, touches ...trace.Touch) {
	s.add(&trace.Effect{At: s.last(s.main), Function: fn, Argument: argument, Touches: touches, Reach: 8})
}

func (s *story) gap(kind trace.GapKind) { s.add(&trace.Gap{At: s.at(0), Kind: kind, Text: "unseen"}) }

// capture starts a capture, to which seen adds the threads.
func (s *story) capture(reason trace.CaptureReason, tid int) {
	s.now += time.Second
	s.add(&trace.Capture{At: s.at(tid), Reason: reason})
}

func (s *story) seen(tid int, stack *trace.Stack, wait trace.Wait) {
	s.add(&trace.ThreadCapture{At: s.last(tid), Stack: stack, Wait: wait})
}

func (s *story) crash(tid, signal int, stack *trace.Stack) {
	s.add(&trace.Capture{At: s.at(tid), Reason: trace.CaptureSignal, Signal: signal, Code: 1})
	s.seen(tid, stack, trace.Wait{})
}

func (s *story) uses(tid int, data trace.Pointer, route trace.Route) {
	s.add(&trace.Use{At: s.last(tid), Data: data, Route: route})
}

// end ends the process as its last capture implies, and returns the events.
func (s *story) end() []trace.Event {
	outcome := trace.Outcome{Kind: trace.OutcomeExit}
	for _, e := range s.events {
		if c, ok := e.(*trace.Capture); ok {
			outcome = map[trace.CaptureReason]trace.Outcome{
				trace.CaptureExit: outcome, trace.CaptureSignal: {Kind: trace.OutcomeSignal, Signal: c.Signal},
				trace.CaptureTimeout: {Kind: trace.OutcomeTimeout}, trace.CaptureRequest: {Kind: trace.OutcomeDetached},
			}[c.Reason]
		}
	}
	return append(s.events, &trace.ProcessExit{At: s.at(s.main), Outcome: outcome})
}

func (s *story) findings() []trace.Finding { return Findings(timeline.Fold(s.end()...)) }

func explanation(f trace.Finding) string {
	text := f.Summary
	for _, step := range f.Evidence {
		text += "\n" + step.Text
	}
	return text
}

// want checks that the story has one finding, such as "error code-unloaded", which says all of the given.
func (s *story) want(t *testing.T, verdict string, says ...string) trace.Finding {
	t.Helper()
	all := s.findings()
	if len(all) != 1 || all[0].Severity.String()+" "+all[0].Class != verdict {
		t.Fatalf("want only %s, got %+v", verdict, all)
	}
	f, text := all[0], explanation(all[0])
	for _, part := range says {
		if !strings.Contains(text, part) {
			t.Errorf("the explanation lacks %q:\n%s", part, text)
		}
	}
	if f.Title == "" || f.Fix == "" || len(f.Parties) == 0 || len(f.Evidence) == 0 || strings.Contains(text, "%!") || utf8.RuneCountInString(text) > maxExplanation {
		t.Errorf("the finding lacks a title, a fix, parties or steps, or its text is malformed or too long: %+v", f)
	}
	return f
}

func (s *story) wantNothing(t *testing.T) {
	t.Helper()
	if all := s.findings(); len(all) > 0 {
		t.Errorf("want no finding, got %+v", all)
	}
}
