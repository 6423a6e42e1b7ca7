package evidence

import (
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/symbolize/arch"
	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/addrspace"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// These tests map a library with no process behind it. The corpus covers real crashes.

const bias = 0x7f00_0000_0000

type library struct {
	*addrspace.Space
	binary *symbolize.Binary
}

func load(t *testing.T, level string) library {
	cache := symbolize.NewCache(symbolize.Options{})
	t.Cleanup(cache.Close)
	binary, err := cache.Open("", fixture.Build(t, fixture.Path("tracer", "internal", "evidence", "testdata", "plugin.c"), level, "-shared", "-fPIC"))
	if err != nil {
		t.Fatal(err)
	}
	_, end := binary.Extent()
	s := addrspace.New(arch.AMD64, func(job func()) { job() })
	s.Load(&addrspace.Image{Module: &trace.Module{Path: "libplugin.so", Start: bias, End: bias + end, Bias: bias}, Binary: binary, Probes: &probe.Set{}})
	return library{s, binary}
}

func (l library) addr(t *testing.T, name string) uint64 {
	symbol, ok := l.binary.Lookup(name)
	if !ok {
		t.Fatalf("no symbol %s", name)
	}
	return bias + symbol.Addr
}

func TestDestructor(t *testing.T) {
	for _, level := range []string{"-O0", "-O2"} {
		l := load(t, level)
		for name, usesArgument := range map[string]bool{"asks_key": false, "asks_key_and_frees": true} {
			var effect *trace.Effect
			Destructor(trace.At{}, l.Space, l.addr(t, name), func(e trace.Event) { effect = e.(*trace.Effect) })
			if effect == nil || len(effect.Touches) != 1 || effect.Touches[0].Data.Name() != "key" || effect.Touches[0].Access != trace.AccessGetKey {
				t.Fatalf("%s at %s has the effect %+v, want a read of key", name, level, effect)
			}
			if got := effect.Argument != 0; got != usesArgument {
				t.Errorf("%s at %s uses its argument: %v, want %v", name, level, got, usesArgument)
			}
		}
	}
}

// scene is a crash in the first call that a function makes, after the handler "cleanup" has run.
func (l library) scene(t *testing.T, function string, reason trace.CaptureReason) *Scene {
	const tid, sigSEGV = 7, 11
	calls := newProgram(l.Space, nil).reader.Function(l.addr(t, function), 0).Calls
	frames := []unwind.Frame{{PC: 1 << 20, Exact: true}, {PC: calls[0].Next}}
	return &Scene{
		Space: l.Space, Capture: &backend.Capture{At: backend.At{TID: tid}, Reason: reason, Signal: sigSEGV},
		Finished: []*trace.Call{{Kind: trace.ExitHandler, Function: l.Function(l.addr(t, "cleanup"))}},
		Threads: []*Thread{{
			Thread: &backend.Thread{TID: tid, Syscall: -1}, Frames: frames, Event: &trace.ThreadCapture{Stack: l.Stack(frames, false)},
		}},
	}
}

func TestCrashWithoutMemory(t *testing.T) {
	l := load(t, "-O2")
	var used, freed bool
	Collect(l.scene(t, "print_name", trace.CaptureSignal), func(event trace.Event) {
		switch e := event.(type) {
		case *trace.Use:
			used = used || e.Data.Name() == "name" && e.Route == trace.RouteOperand && e.Frame == 1
		case *trace.Effect:
			for _, touch := range e.Touches {
				freed = freed || touch.Data.Name() == "name" && touch.Access&trace.AccessFree != 0
			}
		}
	})
	if !used || !freed {
		t.Errorf("name is the victim's operand: %v, and the handler frees it: %v", used, freed)
	}
}

func TestNormalExitEmitsNothing(t *testing.T) {
	Collect(load(t, "-O2").scene(t, "print_name", trace.CaptureExit), func(e trace.Event) { t.Errorf("got %T", e) })
}

func TestWaits(t *testing.T) {
	const futex, poll, nanosleep, restart, unlisted = 202, 7, 35, 219, 9999
	for _, c := range []struct {
		syscall   int
		arguments [4]uint64
		want      trace.Wait
	}{
		{-1, [4]uint64{}, trace.Wait{}},
		{futex, [4]uint64{4096, futexPrivate | futexWait}, trace.Wait{Kind: trace.WaitFutex, Syscall: "futex", On: trace.Pointer{Addr: 4096}}},
		{futex, [4]uint64{4096, futexBitset, 0, 8192}, trace.Wait{Kind: trace.WaitFutex, Syscall: "futex", On: trace.Pointer{Addr: 4096}, Timed: true}},
		{poll, [4]uint64{2: 0xffffffff}, trace.Wait{Kind: trace.WaitSyscall, Syscall: "poll"}},
		{poll, [4]uint64{1: 1, 2: 100}, trace.Wait{Kind: trace.WaitSyscall, Syscall: "poll", Timed: true}},
		{poll, [4]uint64{2: 100}, trace.Wait{Kind: trace.WaitSleep, Syscall: "poll", Timed: true}},
		{nanosleep, [4]uint64{}, trace.Wait{Kind: trace.WaitSleep, Syscall: "nanosleep", Timed: true}},
		{restart, [4]uint64{}, trace.Wait{Kind: trace.WaitSleep, Syscall: "clock_nanosleep", Timed: true}},
		{unlisted, [4]uint64{}, trace.Wait{Kind: trace.WaitSyscall, Syscall: "system call 9999"}},
	} {
		thread := &Thread{Thread: &backend.Thread{Syscall: c.syscall}, Event: &trace.ThreadCapture{}}
		for i, value := range c.arguments {
			thread.Regs.Set(arch.AMD64.SyscallArgs[i], value)
		}
		Collect(&Scene{Space: addrspace.New(arch.AMD64, nil), Capture: &backend.Capture{Reason: trace.CaptureTimeout}, Threads: []*Thread{thread}}, func(trace.Event) {})
		if thread.Event.Wait != c.want {
			t.Errorf("system call %d with %v is %+v, want %+v", c.syscall, c.arguments, thread.Event.Wait, c.want)
		}
	}
}
