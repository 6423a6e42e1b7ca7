package ptrace

import (
	"os"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/tracee"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Pass implements backend.Backend.
func (b *Backend) Pass(pid int, signal unix.Signal, from backend.Sender) {
	b.loop.Do(func() {
		p := b.process(pid)
		if p == nil {
			return
		}
		b.passedFor = from
		if backend.AsksToStop(signal) && p.Takes(signal) {
			b.sink.Signal(&backend.Signal{
				At:     backend.At{Time: clock(), PID: p.PID},
				Number: int(signal), Step: trace.SignalSent, Sender: from.PID, SenderName: from.Name,
			})
		}
		_ = unix.Kill(p.PID, signal) // It may have just ended, but has not been reaped.
	})
}

// reportHandler is for a thread that is about to receive a signal that asks to stop.
func (b *Backend) reportHandler(t *thread, now int64) {
	signal, from := t.Signal(), t.Sender()
	if from.PID == os.Getpid() {
		from = b.passedFor
	}
	if status, _ := tracee.ReadStatus(t.TID); status.Caught&tracee.Bit(signal) == 0 {
		return
	}
	if handler := t.EnterHandler(); handler != 0 {
		b.sink.Signal(&backend.Signal{
			At:     t.at(now),
			Number: int(signal), Step: trace.SignalHandled, Sender: from.PID, SenderName: from.Name, Handler: handler,
		})
	}
}
