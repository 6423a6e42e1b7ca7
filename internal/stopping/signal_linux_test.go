package stopping

import (
	"testing"
	"time"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// root traces a command that has to end well and raise nothing.
func root(t *testing.T, args ...string) (*timeline.Process, fixture.Traced) {
	t.Helper()
	run := fixture.Trace(t, append([]string{"--timeout", "60s"}, args...)...)
	if run.Status != 0 || len(run.Report.Alarms()) > 0 {
		t.Fatalf("status %d\n%s", run.Status, run.Stderr)
	}
	return timeline.Fold(fixture.Events(t, run.Path)...).Root(), run
}

func TestShutdownIsFromTheSignalThatStops(t *testing.T) {
	t.Parallel()
	server := fixture.Build(t, "testdata/server.c")
	for way, want := range map[string]struct {
		step    trace.SignalStep
		handler string
		// handled and stopping are the least that the program's own sleeps allow.
		handled, stopping time.Duration
	}{
		"handler":  {trace.SignalHandled, "on_term", 400 * time.Millisecond, 500 * time.Millisecond},
		"exit":     {trace.SignalHandled, "exit_on_term", 100 * time.Millisecond, 100 * time.Millisecond},
		"sigwait":  {trace.SignalAwaited, "??", 0, 100 * time.Millisecond},
		"signalfd": {trace.SignalRead, "??", 0, 100 * time.Millisecond},
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			fixture.EachBackend(t, func(t *testing.T, backend string) {
				p, _ := root(t, "--backend", backend, "--", server, way)
				if len(p.Signals) != 2 || p.Stop != p.Signals[1] {
					t.Fatalf("the signals are %+v and the process stopped for %+v, want the second of two", p.Signals, p.Stop)
				}
				s := p.Stop
				if s.Number != int(unix.SIGTERM) || s.Sender != p.PID || s.SenderName != "server" {
					t.Errorf("stopped for signal %d from %d %q", s.Number, s.Sender, s.SenderName)
				}
				// eBPF probes read, and a handler's exits, while the program runs on. On a busy machine that may be too late.
				late := backend == "ebpf" && (way == "signalfd" && s.Step == trace.SignalSent || way == "handler" && s.End == s.Taken)
				if !late && (s.Step != want.step || s.Thread != p.Main() || s.Handler.Symbol() != want.handler || s.End-s.Taken < want.handled) {
					t.Errorf("taken by step %d in %s for %v, want %+v", s.Step, s.Handler.Symbol(), s.End-s.Taken, want)
				}
				if worked := s.Time - p.Signals[0].Time; worked < 600*time.Millisecond || p.Stopping() < want.stopping {
					t.Errorf("worked on for %v after SIGINT, and stopped in %v", worked, p.Stopping())
				}
				before, after := p.Main().At(s.Time-1).Phase, p.Main().At(s.Time).Phase
				if before != timeline.Running || after != timeline.Shutdown {
					t.Errorf("the phase went from %v to %v at the signal", before, after)
				}
			})
		})
	}
}
