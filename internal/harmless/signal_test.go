package harmless

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/ortrace/ortrace/internal/fixture"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

func TestStopSignalsAreRecordedWithTheirSender(t *testing.T) {
	program := fixture.Build(t, "testdata/stoppable.c")
	eachBackend(t, func(t *testing.T, backend string) {
		for _, c := range []struct{ how, to string }{
			{"handler", "command"}, {"handler", "ortrace"}, {"handler", "attached"},
			{"sigwait", "ortrace"}, {"signalfd", "command"},
		} {
			args, path := ortrace(t, "run", backend, program, c.how)
			if c.to == "attached" {
				args = []string{program, c.how}
			}
			p := as(t, backend, args...)
			pid, _ := strconv.Atoi(p.expect("\nready"))
			tracer := p
			switch c.to {
			case "ortrace":
				pid = p.Process.Pid
			case "attached":
				tracer, path = attach(t, backend, p)
			}
			_ = unix.Kill(pid, unix.SIGTERM)
			if status := tracer.wait(); status != 0 {
				t.Fatalf("%v: status %d:\n%s", c, status, tracer)
			}
			var got, want []trace.SignalStep
			if backend == "ebpf" || c.to == "ortrace" {
				want = append(want, trace.SignalSent)
			}
			if c.how == "handler" {
				want = append(want, trace.SignalHandled)
			}
			for _, s := range eventsOf[*trace.Signal](path) {
				if s.Step > trace.SignalHandled {
					continue
				}
				got = append(got, s.Step)
				misnamed := s.Step == trace.SignalHandled && s.Handler.Symbol() != "on_request"
				if s.Sender != os.Getpid() || s.SenderName == "" || misnamed {
					t.Errorf("%v: got %+v, want it from %d", c, s, os.Getpid())
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%v: got the steps %v, want %v", c, got, want)
			}
		}
	})
}
