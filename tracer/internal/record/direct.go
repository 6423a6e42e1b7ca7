package record

import (
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// directSite is a registered function that is probed because libc's call to it was not found.
type directSite struct {
	addr uint64
	kind probe.Kind
}

// directCalls gives the probe that reports each kind of destructor.
var directCalls = [...]probe.Kind{
	trace.KeyDestructor: probe.KeyCall, trace.TLSDestructor: probe.TLSCall,
	trace.ExitHandler: probe.HandlerCall, trace.ELFDestructor: probe.FiniCall,
}

// probeDirectly probes a destructor itself, if libc's call sites do not show its kind.
// Functions of libc, such as free, are left alone: they are on the program's hot path.
func (p *process) probeDirectly(at backend.At, kind probe.Kind, function uint64) {
	site := directSite{function, kind}
	if !p.direct[kind] || p.probed[site] {
		return
	}
	if len(p.probed) == 0 && !p.sparing() {
		p.Gap(at, trace.GapDetail, at.Time, 0, "a destructor that runs just after its registration may be missed; --backend ptrace sees them all")
	}
	p.probed[site] = true
	if im := p.space.Loaded(function); im != nil && im.Binary != nil && !im.Module.System {
		p.place(at, im, probe.Function(im.Binary, function-im.Module.Bias, kind))
	}
}

func (p *process) probeELFDestructors(at backend.At) {
	size := p.space.Arch.WordSize
	for _, im := range p.space.Images() {
		if im.Binary == nil {
			continue
		}
		addr, array, _ := im.Binary.Section(".fini_array")
		for i := 0; i+size <= len(array); i += size {
			function := word(array[i:], size)
			if r, ok := im.Binary.Relocation(addr + uint64(i)); ok {
				function = r.Value + uint64(r.Addend)
			}
			p.probeDirectly(at, probe.FiniCall, im.Module.Bias+function)
		}
	}
}

// calledByLibc tells a destructor's run from an ordinary call of the same function.
func (p *process) calledByLibc(hit *backend.Hit) bool {
	im := p.space.Loaded(hit.Values[probe.MaxValues-1])
	return im != nil && (im.Module.System || im.Probes.Libc)
}
