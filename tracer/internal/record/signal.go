package record

import (
	"maps"
	"os"
	"slices"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
	"golang.org/x/sys/unix"
)

// The back ends report a stop signal that runs a handler. One that the program
// blocks and then asks for passes no tracer, so libc's functions for that are watched.

// stopSignals has bit n-1 for each signal n that asks a process to stop.
const stopSignals = 1<<(unix.SIGTERM-1) | 1<<(unix.SIGINT-1) | 1<<(unix.SIGQUIT-1)

func asksToStop(number int) bool { return number > 0 && uint64(stopSignals)>>(number-1)&1 != 0 }

// Signal implements backend.Sink.
func (r *Recorder) Signal(s *backend.Signal) {
	defer r.contain(s.At)
	p := r.processes[s.PID]
	if p == nil {
		return
	}
	p.signal(s.At, trace.Signal{
		Number: s.Number, Step: s.Step, Sender: s.Sender, SenderName: s.SenderName, Handler: p.space.Function(s.Handler),
	})
	t, im := p.threads[s.TID], p.space.Loaded(s.Handler)
	probeable := im != nil && im.Binary != nil && !im.Binary.IsGo()
	if t == nil || !probeable || p.placer == nil {
		return
	}
	t.handling = s.Number
	handler := probe.Wanted{Symbol: "a signal handler", Role: probe.HandlesSignal}
	p.watchAll(s.At, []candidate{{Wanted: handler, image: im, entry: s.Handler - im.Module.Bias}})
}

func (p *process) signal(at backend.At, event trace.Signal) {
	if event.Sender == os.Getpid() {
		event.Sender = 0 // ortrace only passed it on.
	}
	if event.SenderName == "" && event.Sender != 0 {
		event.SenderName = (&procfs{pid: event.Sender}).threadName(event.Sender)
	}
	event.At, p.signalled = p.at(at), true
	p.emit(&event)
	if event.Step != trace.SignalReturned {
		p.followStop(event.Number, at.Time)
	}
}

// signalHit follows the functions through which a signal arrives.
func (p *process) signalHit(t *thread, role probe.Role, hit *backend.Hit) {
	if hit.Probe.Kind == probe.Enter {
		t.reading = role == probe.Reads && p.signalFiles[int32(hit.Values[2])]
		return
	}
	result, first := int32(hit.Values[2]), hit.Values[3]
	switch role {
	case probe.HandlesSignal:
		if t.handling != 0 {
			p.signal(hit.At, trace.Signal{Number: t.handling, Step: trace.SignalReturned})
			t.handling = 0
		}
	case probe.AwaitsSignal:
		// siginfo_t has the sender after three ints, at the alignment of a word.
		sender := hit.Values[5]
		if p.space.Arch.WordSize == 4 {
			sender = hit.Values[4]
		}
		p.received(hit.At, trace.SignalAwaited, int(result), sender)
	case probe.OpensSignalFile:
		if result >= 0 && first&stopSignals != 0 {
			p.watchSignalFile(hit.At, result)
		}
	case probe.Reads:
		// signalfd_siginfo starts with the number, and has the sender as its fourth int.
		if t.reading && result > 0 {
			p.received(hit.At, trace.SignalRead, int(int32(first)), hit.Values[4])
		}
	}
}

// received records a signal that the program asked for. The sender is as the program's pid namespace knows it.
func (p *process) received(at backend.At, step trace.SignalStep, number int, sender uint64) {
	if !asksToStop(number) {
		return
	}
	event := trace.Signal{Number: number, Step: step}
	if p.outerTIDs() == nil {
		event.Sender = int(int32(sender))
	}
	p.signal(at, event)
}

func (p *process) watchSignalFile(at backend.At, fd int32) {
	p.signalFiles[fd] = true
	if read, ok := p.definition(probe.Wanted{Symbol: "read", Role: probe.Reads}); ok {
		p.watchAll(at, []candidate{read})
	}
}

// recoverSignalFiles finds the signalfds that a running process already has.
func (p *process) recoverSignalFiles(at backend.At) {
	// A server may have a hundred thousand descriptors, so they are listed only if it can have made one.
	canOpen := func(w watch) bool { return w.Role == probe.OpensSignalFile }
	if !slices.ContainsFunc(slices.Collect(maps.Values(p.watched)), canOpen) {
		return
	}
	for fd, mask := range p.signalMasks() {
		if mask&stopSignals != 0 {
			p.watchSignalFile(at, fd)
		}
	}
}
