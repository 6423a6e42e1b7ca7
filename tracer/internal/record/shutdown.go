package record

import (
	"slices"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxShutdowns bounds the calls that are remembered as evidence for a crash. The latest are kept.
const maxShutdowns = 256

// shutdownCall is a shutdown call under way.
type shutdownCall struct {
	// entry is the function. sp and caller are the stack pointer and the return address that it began with.
	entry, sp, caller uint64
	teardown          bool
}

func (p *process) shutdown(t *thread, w *watch, hit *backend.Hit) {
	c := shutdownCall{entry: hit.Bias + hit.Probe.Entry, sp: hit.Values[0], caller: hit.Values[1]}
	c.teardown = w.Kind.Teardown()
	if !w.own && w.image.Contains(c.caller) {
		return
	}
	stack := p.stack(hit)
	p.endShutdownsOff(hit.At, t, p.frames, stack != nil && stack.Complete)
	// A call at the same depth is over, unless it came here by a jump.
	if n := len(t.shutdowns); n > 0 && t.shutdowns[n-1] == c {
		p.endShutdown(hit.At, t, trace.ShutdownReturn{Unseen: true})
	}
	if len(t.shutdowns) >= maxNesting {
		return
	}
	event := &trace.Shutdown{
		At: p.at(hit.At), Kind: w.Kind, Function: p.space.Function(c.entry),
		Handle: p.space.Pointer(p.address(hit.Values[2])), Stack: stack,
	}
	t.shutdowns = append(t.shutdowns, c)
	p.shutdowns = append(p.shutdowns[max(0, len(p.shutdowns)-maxShutdowns):], event)
	p.emitTailCall(event.At, p.tailCall(hit, stack))
	p.emit(event)
	if w.Kind == trace.ShutdownInterpreter {
		p.census(hit)
	}
}

// shutdownReturn ends the calls that began at the stack pointer of an exit. There are several if one jumped to another.
func (p *process) shutdownReturn(t *thread, hit *backend.Hit) {
	entry, sp := hit.Bias+hit.Probe.Entry, hit.Values[0]
	i := slices.IndexFunc(t.shutdowns, func(c shutdownCall) bool { return c.entry == entry && c.sp == sp })
	for i >= 0 && len(t.shutdowns) > i {
		unseen := t.shutdowns[len(t.shutdowns)-1].sp != sp
		p.endShutdown(hit.At, t, trace.ShutdownReturn{Jumped: hit.Values[1] == 1, Unseen: unseen})
	}
}

// endShutdownsOff ends the calls that a thread's whole stack shows it to have left.
func (p *process) endShutdownsOff(at backend.At, t *thread, frames []unwind.Frame, complete bool) {
	for complete && len(t.shutdowns) > 0 {
		caller := t.shutdowns[len(t.shutdowns)-1].caller
		if slices.ContainsFunc(frames, func(f unwind.Frame) bool { return f.PC == caller }) {
			return
		}
		p.endShutdown(at, t, trace.ShutdownReturn{Unseen: true})
	}
}

func (p *process) endShutdown(at backend.At, t *thread, event trace.ShutdownReturn) {
	t.shutdowns = t.shutdowns[:len(t.shutdowns)-1]
	event.At = p.at(at)
	p.emit(&event)
	p.followTeardown(t, at.Time)
}

// abandonShutdowns ends the calls of a function whose exits are no longer probed.
func (p *process) abandonShutdowns(at backend.At, entry uint64) {
	for _, at.TID = range sortedKeys(p.threads) {
		t := p.threads[at.TID]
		for slices.ContainsFunc(t.shutdowns, func(c shutdownCall) bool { return c.entry == entry }) {
			p.endShutdown(at, t, trace.ShutdownReturn{Unseen: true})
		}
	}
}

func (p *process) startup(w *watch, hit *backend.Hit) {
	if caller := hit.Values[1]; !w.image.Contains(caller) {
		p.emit(&trace.Startup{
			At: p.at(hit.At), Function: p.space.Function(hit.Bias + hit.Probe.Entry),
			Caller: p.space.Caller(caller), Argument: p.address(hit.Values[2]),
		})
	}
}

// address returns an argument that looks like the address of an object, or 0. Any other may be the program's data.
func (p *process) address(word uint64) uint64 {
	const firstPage = 1 << 16
	if word < firstPage || word >= p.space.Arch.UserEnd || word%uint64(p.space.Arch.WordSize) != 0 {
		return 0
	}
	return word
}
