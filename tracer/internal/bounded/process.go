package bounded

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// process says which life each event of a pid belongs to. Its own life is also that of its main thread.
type process struct {
	*life
	history *history
	pid     int
	parent  *process
	// parts are the other lives of its current program, and forks those of its forked children.
	parts, forks []*life
	programs     int
	// exiting reports a call of exit. Nothing is over from then on, so that a teardown stays whole.
	exiting bool

	threads  map[int]*thread
	modules  map[*trace.Module]*life
	unloaded []*trace.Module
	keys     map[int]*life
	handlers map[handler][]*life
	objects  map[object]*life
	// destroyed has the latest object of each type to be destroyed, under the id 0.
	destroyed map[object]*life
	latest    map[topic]int
	current   map[topic]*life
}

type thread struct {
	*life
	exited, reaped bool
	// dlcloses and shutdowns are the lives of the calls that it is in.
	dlcloses, shutdowns []*life
}

type handler struct{ function, object uint64 }

type object struct {
	runtime, kind string
	id            uint64
}

// topic is something of which only the latest event counts for much.
type topic struct {
	kind  string
	which int
}

func (h *history) newProcess(pid int) *process {
	p := &process{life: &life{start: h.now()}, history: h, pid: pid}
	p.renew()
	if h.cited.pids[pid] {
		p.worth = worthOf(cited, h.now())
	}
	if h.root == nil {
		h.root = p
	}
	h.processes[pid], h.all, h.lives = p, append(h.all, p), append(h.lives, p.life)
	return p
}

// renew starts on a new program.
func (p *process) renew() {
	p.exiting = false
	for _, l := range p.parts {
		if !l.over {
			p.end(l)
		}
	}
	p.parts, p.unloaded = nil, nil
	p.threads = map[int]*thread{p.pid: {life: p.life}}
	p.modules, p.keys, p.handlers = map[*trace.Module]*life{}, map[int]*life{}, map[handler][]*life{}
	p.objects, p.destroyed, p.latest = map[object]*life{}, map[object]*life{}, map[topic]int{}
	p.current = map[topic]*life{}
}

func (p *process) begin() *life {
	l := &life{start: p.history.now(), needs: []*life{p.life}}
	p.parts, p.history.lives = append(p.parts, l), append(p.history.lives, l)
	return l
}

// end marks a part as over. It lives on in the children that were forked meanwhile.
func (p *process) end(l *life) {
	if l == nil || l == p.life || p.exiting {
		return
	}
	l.over, l.worth = true, max(l.worth, worthOf(uneventful, p.history.now()))
	for _, child := range slices.Backward(p.forks) {
		if child.start < l.start {
			break
		}
		child.need(l)
	}
}

// update outdates the previous event on a topic.
func (p *process) update(kind string, which int) {
	h := p.history
	if previous, ok := p.latest[topic{kind, which}]; ok && !p.exiting {
		h.entries[previous].outdated = int32(h.now())
	}
	p.latest[topic{kind, which}] = h.now()
}

// supersede returns the life of an event that tells of the whole process.
// It outlasts its thread, until the next on its topic.
func (p *process) supersede(kind string, which int) *life {
	key := topic{kind, which}
	p.end(p.current[key])
	p.current[key] = p.begin()
	return p.current[key]
}

func (p *process) thread(tid int) *thread {
	if tid == 0 {
		return p.threads[p.pid]
	}
	if p.threads[tid] == nil {
		p.threads[tid] = &thread{life: p.begin()}
	}
	return p.threads[tid]
}

// module returns the life of a module. One that was inherited has a life in the child too.
func (p *process) module(m *trace.Module) *life {
	if m == nil {
		return p.life
	}
	if p.modules[m] == nil {
		p.modules[m] = p.begin()
		if p.parent != nil {
			p.modules[m].need(p.parent.modules[m])
		}
	}
	return p.modules[m]
}

func (p *process) moduleAt(l *trace.Location) *life {
	if l == nil {
		return p.life
	}
	return p.module(l.Module)
}

// scope returns the life of what a thread does now.
func (t *thread) scope() *life {
	if n := len(t.dlcloses); n > 0 {
		return t.dlcloses[n-1]
	}
	return t.life
}

// tie makes a life and the thread's dlclose, if it is in one, stay or go together.
func (t *thread) tie(l *life) {
	l.need(t.scope())
	if len(t.dlcloses) > 0 {
		t.scope().need(l)
	}
}

// lifeOf returns the life of an event, and notes what that needs for the event to make sense.
func (p *process) lifeOf(event trace.Event) *life {
	if l := p.passing(event); l != nil {
		return l
	}
	t := p.thread(event.Where().TID)
	l := p.place(t, event)
	if _, creates := event.(*trace.ThreadCreate); !creates {
		l.need(t.life)
	}
	for reference := range trace.References(event) {
		switch r := reference.(type) {
		case *trace.Module:
			l.need(p.module(r))
		case *trace.Variable:
			l.need(p.module(r.Module))
		case *trace.Location:
			l.need(p.moduleAt(r))
		case *trace.Stack:
			for _, location := range r.Locations {
				l.need(p.moduleAt(location))
			}
		}
	}
	return l
}

// passing places the events that refer to no earlier one, and returns nil for any other.
func (p *process) passing(event trace.Event) *life {
	switch e := event.(type) {
	case *trace.StateChange, *trace.StateTotals:
		p.update("state", e.Where().TID)
		return p.thread(e.Where().TID).life
	case *trace.Sample:
		p.update("sample", 0)
		return p.thread(e.Thread).life
	case *trace.TailCall:
		return p.thread(e.TID).life
	case *trace.Effect:
		return p.moduleAt(e.Function)
	case *trace.Gap:
		return p.module(e.Module)
	}
	return nil
}

func (p *process) place(t *thread, event trace.Event) *life {
	switch e := event.(type) {
	case *trace.Exec:
		p.renew()
		p.programs++
		return p.life
	case *trace.Exit:
		p.exiting = true
	case *trace.ProcessExit:
		p.over, p.worth = true, max(p.worth, worthOf(tierOfEnd(e.Outcome), p.history.now()))
		return p.life
	case *trace.Capture:
		return p.life

	case *trace.ThreadCreate:
		return p.create(t, e)
	case *trace.ThreadExit:
		t.exited = !e.Killed
		return p.endIfReaped(t)
	case *trace.Join:
		p.update("join", e.Target) // A timed one may be repeated for ever.
		return p.reap(e.Target)
	case *trace.Detach:
		return p.reap(e.Target)
	case *trace.Cancel:
		return p.thread(e.Target).life
	case *trace.InterpreterThread:
		return p.thread(e.Thread).life
	case *trace.ThreadName:
		p.update("name", e.TID)
		return t.life
	case *trace.ThreadCreateFailed:
		return p.supersede("failed thread", 0)
	case *trace.Signal:
		return p.supersede(trace.SignalName(e.Number), int(e.Step))

	case *trace.Load:
		return p.module(e.Module)
	case *trace.Unload:
		return p.unload(t, e.Module)
	case *trace.Dlclose:
		t.dlcloses = append(t.dlcloses, p.begin())
	case *trace.DlcloseReturn:
		if call := pop(&t.dlcloses); call != nil {
			p.end(call)
			return call
		}
	case *trace.Shutdown:
		t.shutdowns = append(t.shutdowns, p.moduleAt(e.Function))
		return p.moduleAt(e.Function)
	case *trace.ShutdownReturn:
		if module := pop(&t.shutdowns); module != nil {
			return module
		}
	case *trace.Startup:
		return p.moduleAt(e.Function)
	case *trace.Frequent:
		return p.moduleAt(e.Function)

	case *trace.KeyCreate:
		return p.createKey(e)
	case *trace.KeyDelete:
		if p.keys[e.Key] == nil {
			p.keys[e.Key] = p.begin()
		}
		t.tie(p.keys[e.Key])
		return p.keys[e.Key]
	case *trace.Register:
		if e.Kind == trace.ExitHandler {
			key, l := handlerOf(e.Function, e.Object), p.begin()
			p.handlers[key] = append(p.handlers[key], l)
			return l
		}
		return t.life
	case *trace.Call:
		p.call(t, e)
	case *trace.Object:
		return p.object(t, e)
	}
	return t.scope()
}

// tierOfEnd tells a failure from the ways in which programs are commonly stopped.
func tierOfEnd(o trace.Outcome) tier {
	routine := []string{"SIGTERM", "SIGINT", "SIGHUP", "SIGPIPE"}
	if o.Kind == trace.OutcomeExit || slices.Contains(routine, trace.SignalName(o.Signal)) {
		return uneventful
	}
	return failed
}

func pop(stack *[]*life) (top *life) {
	if n := len(*stack); n > 0 {
		top, *stack = (*stack)[n-1], (*stack)[:n-1]
	}
	return top
}

func (p *process) create(creator *thread, e *trace.ThreadCreate) *life {
	if old := p.threads[e.Child]; old != nil && old.exited && e.Child != p.pid {
		delete(p.threads, e.Child)
		for _, kind := range []string{"state", "name", "join"} {
			delete(p.latest, topic{kind, e.Child})
		}
	}
	t := p.thread(e.Child)
	t.creator, t.reaped = creator.life, t.reaped || e.Detached || e.Handle == 0
	return t.life
}

func (p *process) reap(tid int) *life {
	t := p.thread(tid)
	t.reaped = true
	return p.endIfReaped(t)
}

// endIfReaped leaves a thread that nobody has joined, which may be a leak.
func (p *process) endIfReaped(t *thread) *life {
	if t.exited && t.reaped {
		p.end(t.life)
	}
	return t.life
}

func (p *process) unload(t *thread, m *trace.Module) *life {
	if m == nil {
		return t.scope()
	}
	p.unloaded = slices.DeleteFunc(p.unloaded, func(old *trace.Module) bool {
		replaced := old.Start < m.End && m.Start < old.End
		if replaced {
			p.end(p.modules[old])
		}
		return replaced
	})
	p.unloaded = append(p.unloaded, m)
	t.tie(p.module(m))
	return p.module(m)
}

func (p *process) createKey(e *trace.KeyCreate) *life {
	if e.Errno != 0 {
		return p.supersede("failed key", 0)
	}
	if old := p.keys[e.Key]; old == nil || !e.Recovered {
		p.end(old)
		p.keys[e.Key] = p.begin()
	}
	return p.keys[e.Key]
}

func handlerOf(function *trace.Location, object trace.Pointer) handler {
	if function == nil {
		return handler{0, object.Addr}
	}
	return handler{function.Addr, object.Addr}
}

func (p *process) call(t *thread, e *trace.Call) {
	if e.Kind == trace.KeyDestructor {
		t.scope().need(p.keys[e.Key])
	}
	key := handlerOf(e.Function, e.Object)
	if waiting := p.handlers[key]; e.Kind == trace.ExitHandler && len(waiting) > 0 && len(t.dlcloses) > 0 {
		registration := pop(&waiting)
		p.handlers[key] = waiting
		t.tie(registration)
		p.end(registration)
	}
}

func (p *process) object(t *thread, e *trace.Object) *life {
	if e.Action == trace.ThreadAttached || e.Action == trace.ThreadDetached {
		p.update(e.Runtime+e.Action.String(), e.TID)
		return t.life
	}
	key, kind := object{e.Runtime, e.Type, e.ID}, object{e.Runtime, e.Type, 0}
	l := p.objects[key]
	begins := e.Action == trace.ObjectCreated || e.Action == trace.ObjectAdopted
	if l == nil || begins && (l.over || l == p.destroyed[kind]) {
		l = p.begin()
		p.objects[key] = l
	}
	for _, owner := range []string{"Env", "session"} {
		l.need(p.objects[object{e.Runtime, owner, e.Owner}])
	}
	switch {
	case e.Action == trace.ObjectAdopted:
		l.need(p.thread(e.Thread).life)
	case e.Action == trace.ObjectDestroyed && l != p.destroyed[kind]:
		p.end(p.destroyed[kind])
		p.destroyed[kind] = l
	}
	return l
}
