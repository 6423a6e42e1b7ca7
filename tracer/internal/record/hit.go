package record

import (
	"time"

	"github.com/ortrace/ortrace/symbolize/unwind"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/inspect"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// destructorKinds gives the kind of destructor that a probe is about.
var destructorKinds = [...]trace.DestructorKind{
	probe.KeyCall: trace.KeyDestructor, probe.KeyReturn: trace.KeyDestructor,
	probe.TLSRegister: trace.TLSDestructor, probe.TLSCall: trace.TLSDestructor, probe.TLSReturn: trace.TLSDestructor,
	probe.HandlerRegister: trace.ExitHandler, probe.HandlerCall: trace.ExitHandler, probe.HandlerReturn: trace.ExitHandler,
	probe.FiniCall: trace.ELFDestructor, probe.FiniReturn: trace.ELFDestructor,
}

// Hit implements backend.Sink.
func (r *Recorder) Hit(hit *backend.Hit) time.Duration {
	defer r.contain(hit.At)
	p, t := r.thread(hit.At)
	if p == nil {
		return 0
	}
	r.sighted = true
	defer p.followTeardown(t, hit.Time)
	if hit.Probe.Decode != nil {
		hit.Probe.Decode(&hit.Values, hit.Bias)
	}
	for i, value := range hit.Values {
		hit.Values[i] = p.space.Arch.Untagged(value)
	}
	if hit.Probe.Kind != probe.Loader { // The loader starts with no thread pointer, or a passing one.
		p.identify(t, hit.TP)
	}
	at, v := r.at(hit.At), &hit.Values
	switch kind := hit.Probe.Kind; kind {
	case probe.Loader:
		return p.loaderHit(t, hit)
	case probe.Dlclose:
		p.dlclose(t, hit)
	case probe.DlcloseReturn:
		p.dlcloseReturn(t, hit)

	case probe.ThreadCreate:
		p.threadCreate(t, hit)
	case probe.ThreadCreateReturn:
		p.threadCreateReturn(t, hit)
	case probe.ThreadQuit:
		if v[0] == 0 {
			r.emit(&trace.ThreadQuit{At: at, Stack: p.stack(hit)})
		}
	case probe.Join:
		if target := p.threads[p.handles[v[0]]]; target != nil {
			target.awaited = true
		}
		r.emit(&trace.Join{At: at, Target: p.handles[v[0]], Handle: v[0], Timed: v[1] == 1, Stack: p.stack(hit)})
	case probe.Detach:
		r.emit(&trace.Detach{At: at, Target: p.handles[v[0]]})
	case probe.Cancel:
		r.emit(&trace.Cancel{At: at, Target: p.handles[v[0]], Stack: p.stack(hit)})

	case probe.KeyCreate:
		t.making = &trace.KeyCreate{Holder: p.space.Pointer(v[0]), Destructor: p.space.Function(v[1]), Stack: p.stack(hit)}
		t.madeBy = p.tailCall(hit, t.making.Stack)
	case probe.KeyCreateReturn:
		p.keyCreateReturn(t, hit)
	case probe.KeyDelete:
		key := int(uint32(v[0]))
		delete(p.keys, key)
		stack := p.stack(hit)
		p.emitTailCall(at, p.tailCall(hit, stack))
		r.emit(&trace.KeyDelete{At: at, Key: key, Value: v[1], Stack: stack})

	case probe.TLSRegister, probe.HandlerRegister:
		p.register(hit.At, t, destructorKinds[kind], inspect.Handler{Function: v[0], Object: v[1], DSO: v[2]}, p.stack(hit))
	case probe.KeyCall, probe.TLSCall, probe.HandlerCall, probe.FiniCall:
		p.call(t, destructorKinds[kind], hit)
	case probe.KeyReturn, probe.TLSReturn, probe.HandlerReturn, probe.FiniReturn:
		return p.returned(t, destructorKinds[kind], hit)

	case probe.Exit:
		p.exit(t, hit)
	case probe.ExitNow:
		return r.shaker.step(p)
	case probe.Throw:
		p.throw(t, hit)
	case probe.Print:
		p.printed(hit)
	case probe.Enter, probe.Leave:
		p.watchHit(t, hit)
	default:
		p.objectHit(t, hit)
	}
	return 0
}

// stack unwinds the thread of a hit.
func (p *process) stack(hit *backend.Hit) *trace.Stack {
	if hit.Stack == nil {
		return nil
	}
	var complete bool
	p.frames, complete = unwind.Walk(p.space.Arch, hit.Regs, hit.Stack, p.space, p.frames[:0])
	return p.interpret(hit, p.space.Stack(p.frames, complete))
}

// tailCall returns the function that the stack of a hit lacks because it jumped to the probed one, or nil.
func (p *process) tailCall(hit *backend.Hit, stack *trace.Stack) *trace.TailCall {
	if stack == nil || len(stack.Locations) < 2 {
		return nil
	}
	return evidence.Caller(p.space, &hit.Regs, stack.Locations[1].Addr)
}

func (p *process) emitTailCall(at trace.At, tail *trace.TailCall) {
	if tail != nil {
		tail.At = at
		p.emit(tail)
	}
}
