package record

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
)

// Where each hit stops a thread, the returns of key and thread_local destructors are
// not probed. libc goes straight on to the next destructor or to the thread's exit,
// and that ends the call, within less time than a stop takes. Only a value that is
// left after the last round needs the return, so a second round brings its probe in.

func (r *Recorder) stopsBy(m probe.Method) bool { return r.placer != nil && r.placer.Method() == m }

func (r *Recorder) sparing() bool { return r.stopsBy(probe.Breakpoint) }

// spare returns the probes to place when an image is loaded.
func (p *process) spare(probes []*probe.Probe) []*probe.Probe {
	return without(probes, func(pr *probe.Probe) bool {
		return pr.Only != probe.AnyMethod && !p.stopsBy(pr.Only) || p.sparing() && (pr.Kind == probe.KeyReturn || pr.Kind == probe.TLSReturn)
	})
}

// probeKeyReturns places the returns of key destructors, if they were spared.
func (p *process) probeKeyReturns(at backend.At) {
	if !p.sparing() || p.keyReturns {
		return
	}
	p.keyReturns = true
	for _, im := range p.space.Images() {
		p.place(at, im, without(im.Probes.Probes, func(pr *probe.Probe) bool { return pr.Kind != probe.KeyReturn }))
	}
}

// endIfLeft ends a thread's key or thread_local destructor if its whole stack shows
// that it has left the function that made the call.
func (p *process) endIfLeft(at backend.At, t *thread, frames []unwind.Frame, complete bool) {
	if !p.sparing() || !complete || len(t.running) == 0 {
		return
	}
	c := t.running[len(t.running)-1]
	im := p.space.Loaded(c.site)
	if !belongsToThread(c.kind) || p.direct[directCalls[c.kind]] || im == nil {
		return
	}
	start, end, ok := im.Binary.FunctionExtent(c.site - im.Module.Bias)
	if ok && !slices.ContainsFunc(frames, func(f unwind.Frame) bool { return f.PC-im.Module.Bias-start <= end-start }) {
		p.end(at, t, c.kind)
	}
}
