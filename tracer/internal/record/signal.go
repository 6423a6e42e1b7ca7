package record

import (
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
)

// Signal implements backend.Sink.
func (r *Recorder) Signal(s *backend.Signal) {
	defer r.contain(s.At)
	p := r.processes[s.PID]
	if p == nil {
		return
	}
	r.emit(&trace.Signal{
		At: r.at(s.At), Number: s.Number, Step: s.Step,
		Sender: s.Sender, SenderName: s.SenderName, Handler: p.space.Function(s.Handler),
	})
}
