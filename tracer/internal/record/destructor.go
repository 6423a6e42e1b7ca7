package record

import (
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/symbolize"
	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/evidence"
	"github.com/ortrace/ortrace/tracer/internal/inspect"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// lastRound is PTHREAD_DESTRUCTOR_ITERATIONS, in glibc and in musl.
	lastRound = 4
	// maxNesting bounds a thread's running calls, which pile up if their returns are lost.
	maxNesting = 64
)

// call is a destructor that is running. One that is left out of the trace has no event.
type call struct {
	kind  trace.DestructorKind
	event *trace.Call
	// closing counts the calls of dlclose that it is inside.
	closing int
	// site is the address of the probe that saw it.
	site uint64
}

func (p *process) keyCreateReturn(t *thread, hit *backend.Hit) {
	event := t.making
	if event == nil {
		return
	}
	t.making = nil
	event.At = p.at(hit.At)
	p.emitTailCall(event.At, t.madeBy)
	event.Errno = int(int32(hit.Values[0]))
	if event.Errno != 0 {
		p.emit(event)
		return
	}
	event.Key = int(uint32(hit.Values[1]))
	p.addKey(hit.At, event)
}

func (p *process) addKey(at backend.At, event *trace.KeyCreate) {
	p.keys[event.Key] = event
	p.emit(event)
	if event.Destructor != nil {
		p.probeDirectly(at, probe.KeyCall, event.Destructor.Addr)
	}
}

// register records a thread_local destructor of t or an exit handler. Without a stack it was recovered.
func (p *process) register(at backend.At, t *thread, kind trace.DestructorKind, h inspect.Handler, stack *trace.Stack) {
	if h.Function == 0 || p.isLoaders(kind, h.Function) {
		return
	}
	event := &trace.Register{At: p.at(at), Kind: kind, Function: p.space.Function(h.Function), Stack: stack, Recovered: stack == nil}
	if owner := p.space.Loaded(h.DSO); owner != nil {
		event.Owner = owner.Module
	}
	if kind == trace.TLSDestructor {
		event.Object = p.local(t, h)
		if t.locals == nil {
			t.locals = map[uint64]trace.Pointer{}
		}
		t.locals[h.Object] = event.Object
		p.probeDirectly(at, probe.TLSCall, h.Function)
	} else {
		event.Object = p.space.Pointer(h.Object)
		p.registered = append(p.registered, event)
		p.pending++
		p.probeDirectly(at, probe.HandlerCall, h.Function)
	}
	if v := event.Object.Variable; v != nil && kind == trace.ExitHandler {
		p.later(func() {
			if v.Name == "" {
				v.Maker = stack.Exported(v.Module)
			}
		})
	}
	p.emit(event)
}

// local names a thread_local object. The block of a library that was opened later
// has no fixed place and is looked up in the thread, if that is still there.
func (p *process) local(t *thread, h inspect.Handler) trace.Pointer {
	object := p.space.ThreadPointer(h.Object, t.tp)
	if owner := p.space.Loaded(h.DSO); object.Variable == nil && owner != nil && owner.StaticTLS == 0 && owner.LinkMap != 0 {
		if base, ok := p.inspect(p.memory()).TLSBlock(t.tp, owner.LinkMap); ok {
			if found, ok := p.space.TLSPointer(owner, base, h.Object); ok {
				return found
			}
		}
	}
	return object
}

// isLoaders recognises the exit handler by which the loader runs the ELF destructors.
// The trace shows those, and counts only the program's own handlers.
func (p *process) isLoaders(kind trace.DestructorKind, function uint64) bool {
	if kind != trace.ExitHandler {
		return false
	}
	im := p.space.Loaded(function)
	return im != nil && (im == p.loader && !im.Probes.Libc || im.Probes.Names[function-im.Module.Bias] == "_dl_fini")
}

func (p *process) call(t *thread, kind trace.DestructorKind, hit *backend.Hit) {
	function, object := hit.Values[0], hit.Values[1]
	if p.direct[hit.Probe.Kind] && !p.calledByLibc(hit) {
		return
	}
	if kind == trace.KeyDestructor {
		p.endKeyDestructor(t, hit, hit.Values[3])
	}
	if function == 0 {
		return
	}
	// Only exit handlers nest directly, and no call nests directly in a thread_local destructor.
	p.end(hit.At, t, trace.TLSDestructor)
	if kind != trace.ExitHandler {
		p.end(hit.At, t, kind)
	}
	if p.isLoaders(kind, function) {
		t.push(call{kind: kind})
		return
	}
	event := &trace.Call{At: p.at(hit.At), Kind: kind, Function: p.space.Destructor(kind, function)}
	switch kind {
	case trace.KeyDestructor:
		event.Object = p.space.ThreadPointer(object, t.tp)
		event.Key = p.keyOf(t, hit)
		// libc goes through the keys in order, once a round.
		if t.round == 0 || event.Key >= 0 && event.Key <= t.lastKey {
			t.round++
		}
		event.Round, t.lastKey = t.round, event.Key
		if t.round > 1 {
			p.probeKeyReturns(hit.At)
		}
		if !p.examined[event.Function] {
			p.examined[event.Function] = true
			evidence.Destructor(event.At, p.space, function, p.emit)
		}
	case trace.TLSDestructor:
		event.Object = t.locals[object]
		if event.Object.Addr == 0 {
			event.Object = p.space.ThreadPointer(object, t.tp)
		}
		event.Held = p.space.OnlyPointers([2]uint64(hit.Values[2:4]))
	case trace.ExitHandler:
		event.Object, event.Held = p.space.Pointer(object), p.space.OnlyPointers([2]uint64(hit.Values[2:4]))
		p.pending = max(p.pending-1, 0)
	}
	t.push(call{kind: kind, event: event, site: hit.Bias + hit.Probe.Addr})
	p.Counts.Destructors.Add(1)
	p.emit(event)
}

func (t *thread) push(c call) {
	if len(t.running) < maxNesting {
		c.closing = t.closing
		t.running = append(t.running, c)
	}
}

// keyOf returns the key of a destructor call. Where the call site does not tell,
// it is the next key in libc's order that has this destructor, or -1.
func (p *process) keyOf(t *thread, hit *backend.Hit) int {
	if key := hit.Values[2]; key != probe.NoKey {
		return int(uint32(key))
	}
	first := -1
	for _, key := range sortedKeys(p.keys) {
		if d := p.keys[key].Destructor; d == nil || d.Addr != hit.Values[0] {
			continue
		}
		if t.round == 0 || key > t.lastKey {
			return key
		}
		if first < 0 {
			first = key
		}
	}
	return first
}

func (p *process) returned(t *thread, kind trace.DestructorKind, hit *backend.Hit) time.Duration {
	if p.direct[directCalls[kind]] && !p.calledByLibc(hit) {
		return 0
	}
	if kind == trace.KeyDestructor {
		p.endKeyDestructor(t, hit, hit.Values[0])
		return 0
	}
	if kind != trace.TLSDestructor {
		p.end(hit.At, t, trace.TLSDestructor)
	}
	if kind == trace.ExitHandler {
		p.end(hit.At, t, trace.ELFDestructor)
	}
	if t.isIn(kind) && p.pop(hit.At, t, 0) && kind == trace.ExitHandler {
		return p.shaker.afterHandler(p)
	}
	return 0
}

// endKeyDestructor ends the running key destructor, if there is one, given the value that the hit found in its key.
func (p *process) endKeyDestructor(t *thread, hit *backend.Hit, left uint64) {
	p.end(hit.At, t, trace.TLSDestructor)
	if !t.isIn(trace.KeyDestructor) {
		return
	}
	// Neither musl's call site nor a destructor's own exit can fetch the value.
	switch c := t.running[len(t.running)-1].event; {
	case t.round < lastRound:
		left = 0
	case left != 0 || c == nil:
	case hit.Memory != nil:
		left = p.inspect(hit.Memory).KeyValue(hit.TP, c.Key)
	case hit.Probe.Kind == probe.KeyReturn && len(hit.Probe.Fetch[0].Loads) == 0 && !p.unreadKeys:
		p.unreadKeys = true
		p.Gap(hit.At, trace.GapDetail, hit.Time, 0, "a key destructor ran in libc's last round, and whether it set its key again was not seen; --backend ptrace sees that")
	}
	p.pop(hit.At, t, left)
}

// isIn reports whether the thread's innermost call is of this kind, with no exit or dlclose begun since.
func (t *thread) isIn(kind trace.DestructorKind) bool {
	n := len(t.running)
	return n > t.floor && t.running[n-1].kind == kind && t.running[n-1].closing == t.closing
}

// end closes a call of this kind whose return was not seen, now that libc has moved on.
// The loader reaches DT_FINI by a tail call, so that one has no return to probe.
func (p *process) end(at backend.At, t *thread, kind trace.DestructorKind) {
	if t.isIn(kind) {
		p.pop(at, t, 0)
	}
}

func (p *process) endThreadDestructor(at backend.At, t *thread) {
	p.end(at, t, trace.TLSDestructor)
	p.end(at, t, trace.KeyDestructor)
}

func belongsToThread(kind trace.DestructorKind) bool {
	return kind == trace.KeyDestructor || kind == trace.TLSDestructor
}

// pop ends the innermost call and reports whether it is in the trace.
func (p *process) pop(at backend.At, t *thread, left uint64) bool {
	c := t.running[len(t.running)-1]
	t.running = t.running[:len(t.running)-1]
	if c.event == nil {
		return false
	}
	if belongsToThread(c.kind) {
		t.finished = append(t.finished, c.event)
	} else {
		p.finished = append(p.finished, c.event)
	}
	p.emit(&trace.Return{At: p.at(at), Left: left})
	return true
}

func (p *process) exit(t *thread, hit *backend.Hit) {
	stack := p.stack(hit)
	// The last thread to finish calls exit from libc itself, with its destructors behind it.
	p.endIfLeft(hit.At, t, p.frames, stack != nil && stack.Complete)
	p.endShutdownsOff(hit.At, t, p.frames, stack != nil && stack.Complete)
	t.exiting, t.floor = true, len(t.running)
	p.emit(&trace.Exit{At: p.at(hit.At), Status: int(int32(hit.Values[0])), Stack: stack})
}

// rustClasses are the exception class of a Rust panic, "MOZ\0RUST", in the two byte orders that Rust has used.
var rustClasses = []uint64{0x4d4f5a0052555354, 0x54535552005a4f4d}

// cxxClass is how the class of a C++ exception ends: "C++\0".
const cxxClass = 0x432b2b00

func (p *process) throw(t *thread, hit *backend.Hit) {
	if !t.exiting && t.closing == 0 && len(t.running) == 0 {
		return
	}
	stack := p.stack(hit)
	if t.throw != nil && evidence.Terminating(p.space, stack) {
		return
	}
	t.throw = &trace.Throw{At: p.at(hit.At), Type: "exception", Stack: stack}
	// A 32-bit program's class is fetched in part.
	if slices.ContainsFunc(rustClasses, func(class uint64) bool { return class == hit.Values[0] || class&0xffffffff == hit.Values[0] }) {
		t.throw.Type = "Rust panic"
	} else if name, ok := strings.CutPrefix(symbolize.Demangle("_ZTS"+strings.TrimPrefix(hit.Text, "*")), "typeinfo name for "); ok && uint32(hit.Values[0]) == cxxClass {
		t.throw.Type = name
	}
	p.emit(t.throw)
}
