package ptrace

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// eachWay builds a program for both word sizes, and traces it with and without room for copies.
func eachWay(t *testing.T, source string, test func(*sink)) {
	for _, width := range []string{"-m64", "-m32"} {
		for _, room := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/room=%v", width, room), func(t *testing.T) {
				if width == "-m32" {
					fixture.NeedM32(t)
				}
				s := &sink{T: t, path: fixture.Build(t, source, width, "-fno-pie", "-no-pie", "-lrt")}
				if !room {
					s.placed = func(p *process) { p.code.rooms = nil }
				}
				test(s)
			})
		}
	}
}

// rounds is how often each of the four threads of sites_*.c passes each site. An emulator has time for only a few.
var rounds = map[string]int{"amd64": 64, "arm64": 4}[runtime.GOARCH]

func TestEveryHitIsSeenOnce(t *testing.T) {
	eachWay(t, "testdata/sites_"+runtime.GOARCH+".c", func(s *sink) {
		if s.run(); s.status != 0 || len(s.hits) != 32 {
			s.Fatalf("status %#x after hits at %d sites: %s", s.status, len(s.hits), s.output)
		}
		for name, n := range s.hits {
			if n != 4*rounds {
				s.Errorf("%s was hit %d times, want %d", name, n, 4*rounds)
			}
		}
	})
}

func TestFaultsLookUntraced(t *testing.T) {
	eachWay(t, "testdata/faults_"+runtime.GOARCH+".c", func(s *sink) {
		want := fixture.Run(s, s.path)
		if s.run(); s.output != want || len(s.hits) != 6 {
			s.Errorf("after hits %v got:\n%swant:\n%s", s.hits, s.output, want)
		}
	})
}

func TestCaptures(t *testing.T) {
	const segvMapErr, siTkill = 1, -6
	path := fixture.Build(t, "testdata/ends.c", "-no-pie")
	for how, want := range map[string]backend.Capture{
		"group":  {Reason: trace.CaptureExit},
		"exec":   {Reason: trace.CaptureExit},
		"fault":  {Reason: trace.CaptureSignal, Signal: int(unix.SIGSEGV), Code: segvMapErr, Fault: 0x123},
		"caught": {Reason: trace.CaptureSignal, Signal: int(unix.SIGABRT), Code: segvMapErr, Fault: 0x123},
		"term":   {Reason: trace.CaptureSignal, Signal: int(unix.SIGTERM), Code: siTkill},
		"kill":   {Reason: trace.CaptureSignal, Signal: int(unix.SIGKILL)},
	} {
		s := &sink{T: t, path: path}
		if s.run(how); len(s.captures) != 1 {
			t.Errorf("%s: %d captures", how, len(s.captures))
			continue
		}
		got := s.captures[0]
		if got.Reason != want.Reason || got.Signal != want.Signal || got.Code != want.Code || got.Fault != want.Fault || len(got.Threads) != 2 {
			t.Errorf("%s: got %+v, want %+v with two threads", how, got, want)
		}
	}
}

func TestStates(t *testing.T) {
	s := &sink{T: t, path: fixture.Build(t, "testdata/ends.c", "-no-pie")}
	s.run("sleep")
	named := false
	for tid, l := range s.threads {
		named = named || l.name == "sleeper"
		if l.spent[trace.Blocked] == 0 || l.spent[trace.Stopped] == 0 || l.spent[trace.OnCPU] == 0 || !l.ended {
			t.Errorf("thread %d: %+v", tid, l)
		}
	}
	if !named {
		t.Error("no thread was named sleeper")
	}
}

func TestHoldPausesOneThread(t *testing.T) {
	s := &sink{T: t, path: fixture.Build(t, "testdata/ends.c", "-no-pie")}
	s.hold = func(hit *backend.Hit) time.Duration {
		if hit.TID != hit.PID {
			return time.Hour
		}
		return time.Millisecond
	}
	if s.run("hold"); s.status != 0 {
		t.Errorf("status %#x: the held thread went on", s.status)
	}
}

func TestProbesRemoveThemselves(t *testing.T) {
	eachWay(t, "testdata/sites_"+runtime.GOARCH+".c", func(s *sink) {
		const enough = 10
		s.hold = func(hit *backend.Hit) time.Duration {
			if s.hits[s.names[hit.Probe]] == enough {
				s.backend.Remove(hit.PID, s.binary, hit.Bias, []*probe.Probe{hit.Probe})
				p := s.backend.process(hit.PID)
				if p.code.sites[hit.Probe.Addr].holds(p.Memory(), breakpoint) {
					s.Errorf("the breakpoint of %s is still there", s.names[hit.Probe])
				}
			}
			return 0
		}
		if s.run(); s.status != 0 || len(s.hits) != 32 {
			s.Fatalf("status %#x after hits at %d sites: %s", s.status, len(s.hits), s.output)
		}
		for name, n := range s.hits {
			if n != enough {
				s.Errorf("%s was hit %d times, want %d", name, n, enough)
			}
		}
	})
}
