package ebpf

import (
	"os"

	"github.com/ortrace/ortrace/bpf"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// Pass implements backend.Backend.
func (b *Backend) Pass(pid int, signal unix.Signal, from backend.Sender) {
	b.loop.Do(func() {
		if p := b.processes[pid]; p != nil {
			b.passedFor = from
			_ = unix.PidfdSendSignal(p.pidfd, signal, nil, 0) // It may have just ended.
			b.catchUp()
		}
	})
}

func (b *Backend) onSent(p *process, raw *bpf.RawSent) {
	from := backend.Sender{PID: int(raw.Sender)}
	if from.PID == os.Getpid() {
		from = b.passedFor
	} else if from.PID != 0 {
		from.Name = unix.ByteSliceToString(raw.Name[:])
	}
	number := int(raw.Header.Arg)
	p.senders[number] = from
	p.latest = max(p.latest, int64(raw.Header.Time))
	b.sink.Signal(&backend.Signal{
		At:     backend.At{Time: int64(raw.Header.Time), PID: p.pid},
		Number: number, Step: trace.SignalSent, Sender: from.PID, SenderName: from.Name,
	})
}

func (b *Backend) onHandled(p *process, raw *bpf.RawWord) {
	number := int(raw.Header.Arg)
	from := p.senders[number]
	b.sink.Signal(&backend.Signal{
		At:     p.moment(&raw.Header),
		Number: number, Step: trace.SignalHandled, Sender: from.PID, SenderName: from.Name, Handler: raw.Value,
	})
}
