package timeline

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// liveProcess is what the fold needs of a process until it ends.
type liveProcess struct {
	// name is what the kernel calls a thread that nobody has named.
	name    string
	threads int
	alive   map[*Thread]struct{}
	// byTID and byHandle hold the latest thread of each id, dead or alive.
	byTID    map[int]*Thread
	byHandle map[uint64]*Thread
	// latest saves looking up the same thread again.
	latest *Thread
	// room is an unused array for the spans of the next thread.
	room    []Span
	keys    map[int]*Key
	modules map[*trace.Module]*Module
	// waiting indexes the handlers that have not run, among the first indexed of Process.Handlers.
	waiting     map[registrationKey][]*Registration
	indexed     int
	objects     map[objectKey]*Object
	objectCount map[objectKey]int
	heritage    heritage
	// sampled is the window of the latest sample.
	sampled *Window
}

// process returns the latest process with an event's pid.
func (b *Builder) process(at trace.At) *Process {
	if p := b.latest; p != nil && p.PID == at.PID && p.live != nil {
		return p
	}
	b.latest = b.byPID[at.PID]
	if b.latest != nil {
		return b.latest
	}
	b.tl.Counts.Processes++
	b.tl.Counts.Threads++
	return b.startProgram(at)
}

func (b *Builder) startProgram(at trace.At) *Process {
	p := &Process{PID: at.PID, Start: at.Time, End: at.Time, live: &liveProcess{
		alive:    map[*Thread]struct{}{},
		byTID:    map[int]*Thread{},
		byHandle: map[uint64]*Thread{},
		keys:     map[int]*Key{},
		modules:  map[*trace.Module]*Module{},
	}}
	p.startThread(at.PID, at.Time)
	if b.byPID == nil {
		b.byPID = map[int]*Process{}
	}
	b.byPID[at.PID] = p
	b.tl.Processes = append(b.tl.Processes, p)
	b.spend(8)
	return p
}

func (b *Builder) fork(at trace.At, e *trace.ProcessStart) {
	parent := b.byPID[e.Parent]
	if old := b.byPID[at.PID]; old != nil && old.live != nil {
		old.end(at.Time, Killed)
	}
	delete(b.byPID, at.PID)
	p := b.process(at)
	p.Parent = parent
	if parent == nil || parent.live == nil {
		return
	}
	forker := parent.running(e.ParentThread)
	p.ParentThread = forker
	p.Main().Created = Act{Time: at.Time, Thread: forker}
	if !e.Forked {
		return
	}
	p.Forked, p.Path, p.Command, p.Arch = true, parent.Path, parent.Command, parent.Arch
	p.invoked, p.live.name, p.Main().Name = parent.invoked, parent.live.name, parent.live.name
	for t := range parent.live.alive {
		if t != forker {
			p.Lost = append(p.Lost, t)
		}
	}
	slices.SortFunc(p.Lost, func(a, b *Thread) int { return a.Number - b.Number })
	inherited := parent.bequeath()
	for _, m := range inherited.modules {
		own := &Module{Module: m.Module, Loaded: m.Loaded, Unloaded: m.Unloaded, Dlcloses: slices.Clip(m.Dlcloses)}
		p.Modules, p.live.modules[m.Module] = append(p.Modules, own), own
	}
	for _, k := range inherited.keys {
		own := *k
		own.Calls = 0
		p.Keys, p.live.keys[k.Index] = append(p.Keys, &own), &own
	}
	p.Handlers = slices.Clip(inherited.handlers)
	p.inherited = len(p.Handlers)
	if forker != nil {
		main := p.Main()
		main.Name, main.Named, main.Handle = forker.Name, forker.Named, forker.Handle
		main.Created.Call, main.Registrations = forker.live.call, forker.Pending()
		b.spend(len(forker.Registrations))
	}
	b.spend(len(p.Lost) + len(p.Modules) + len(p.Keys))
}

func (b *Builder) exec(at trace.At, e *trace.Exec) {
	if old := b.byPID[at.PID]; old != nil && old.live == nil {
		delete(b.byPID, at.PID)
	}
	p := b.process(at)
	if p.blank() {
		p.Forked, p.Lost, p.Modules, p.Keys, p.Handlers, p.ran = false, nil, nil, nil, nil, nil
		p.live.waiting, p.live.indexed, p.live.heritage = nil, 0, heritage{}
		clear(p.live.keys)
		clear(p.live.modules)
		p.Main().Registrations, p.Main().live.waiting = nil, nil
	} else {
		old, state := p, trace.OnCPU
		if caller := old.running(e.Caller); caller != nil {
			state = caller.span().State
			caller.end(at.Time, Alive)
		}
		old.end(at.Time, Killed)
		p = b.startProgram(at)
		p.Parent, p.ParentThread, p.Previous, old.Next = old.Parent, old.ParentThread, old, p
		p.Main().States[0].State = state
	}
	p.Path, p.Command, p.Arch = e.Path, e.Command, e.Arch
	p.invoked, p.live.name = "", kernelName(p.FileName())
	p.Main().Name, p.Main().Named = p.live.name, false
}

// kernelName returns what the kernel calls the threads of a program that was run under a name.
func kernelName(name string) string { return name[:min(len(name), 15)] }

func (p *Process) nameThread(t *Thread, name string) {
	// Anything may be passed as the first argument, and a server may write its state after it. It is
	// the name that was run if the kernel, which takes the main thread's name from that, agrees.
	if t.IsMain() && p.invoked == "" && len(p.Command) > 0 && !strings.HasPrefix(p.Command[0], "/proc/") {
		word, _, _ := strings.Cut(p.Command[0], " ")
		for _, invoked := range []string{path.Base(p.Command[0]), path.Base(word)} {
			if kernelName(invoked) == name {
				p.invoked, p.live.name = invoked, name
			}
		}
	}
	t.Name, t.Named = name, name != p.live.name && name != p.Main().Name
}

// capture starts a look at the process. At its end, its threads end there too: what follows is ortrace's time.
func (b *Builder) capture(p *Process, at trace.At, e *trace.Capture) {
	c := &Capture{Capture: e, Thread: b.thread(p, at), byThread: map[*Thread]*ThreadCapture{}}
	p.Captures = append(p.Captures, c)
	if e.Reason != trace.CaptureExit && e.Reason != trace.CaptureSignal && e.Reason != trace.CaptureTimeout {
		return
	}
	p.held = &Window{at.Time, at.Time}
	for _, exit := range p.Exits {
		if exit.Thread != nil && exit.Thread.live != nil {
			exit.Thread.leaveDestructors()
		}
	}
}

// frozen reports whether a time is past the capture of the process's end.
func (p *Process) frozen(at time.Duration) bool { return p.held != nil && at > p.held.Start }

// blank reports a process that has no program of its own yet, and has done nothing worth showing.
func (p *Process) blank() bool {
	return (p.Forked || p.Path == "" && p.Command == nil) && p.live.threads == 1 && p.Main().live != nil &&
		len(p.Main().Calls)+len(p.Exits)+len(p.Dlcloses)+len(p.Captures)+len(p.Objects) == 0
}

// end ends the process and gives its remaining threads a fate.
func (p *Process) end(at time.Duration, fate Fate) {
	at = max(at, p.End)
	for t := range p.live.alive {
		t.end(at, fate)
	}
	p.End = at
	// After an exit the kernel frees the memory, which can take long. After a signal nothing is the program's doing.
	if p.held != nil && p.Final().Reason != trace.CaptureExit {
		p.held.End = at
	}
	for _, o := range p.Objects {
		if !o.Destroyed {
			o.End = at
		}
	}
	p.live = nil
	p.layShutdown()
}

func (b *Builder) exit(p *Process, at trace.At, e *trace.Exit) {
	act := b.notable(p, at, e.Stack)
	p.Exits = append(p.Exits, &Exit{act, e.Status})
	if t := act.Thread; t != nil {
		t.live.base, t.live.exiting = ExitHandlers, true
		t.updatePhase()
	}
}

func (b *Builder) load(p *Process, at trace.At, e *trace.Load) {
	if e.Module != nil {
		m := &Module{Module: e.Module, Loaded: b.act(p, at, e.Stack)}
		p.Modules, p.live.modules[e.Module] = append(p.Modules, m), m
	}
}

// module returns the life of a mapping, even if its load was not seen.
func (p *Process) module(m *trace.Module) *Module {
	own := p.live.modules[m]
	if own == nil && m != nil {
		own = &Module{Module: m, Loaded: Act{Time: p.Start}}
		p.Modules, p.live.modules[m] = append(p.Modules, own), own
	}
	return own
}

func (b *Builder) unload(p *Process, at trace.At, e *trace.Unload) {
	m := p.module(e.Module)
	if m == nil {
		return
	}
	act := b.notable(p, at, nil)
	m.Unloaded = &Unload{Act: act, Since: min(clamp(e.Since), act.Time)}
	if t := act.Thread; t != nil && len(t.live.dlcloses) > 0 {
		d := t.live.dlcloses[len(t.live.dlcloses)-1]
		m.Unloaded.Dlclose, m.Unloaded.Stack, d.Unloaded = d, d.Stack, append(d.Unloaded, m)
	}
}

func (b *Builder) dlclose(p *Process, at trace.At, e *trace.Dlclose) {
	act := b.notable(p, at, e.Stack)
	d := &Dlclose{Act: act, End: act.Time, Module: p.module(e.Module)}
	p.Dlcloses = append(p.Dlcloses, d)
	if d.Module != nil {
		d.Module.Dlcloses = append(d.Module.Dlcloses, d)
	}
	if t := act.Thread; t != nil {
		t.live.dlcloses = append(t.live.dlcloses, d)
		t.updatePhase()
	}
}

func (b *Builder) createKey(p *Process, at trace.At, e *trace.KeyCreate) {
	if e.Errno != 0 {
		p.FailedKeys = append(p.FailedKeys, &Failure{b.notable(p, at, e.Stack), e.Errno, e.Destructor})
		return
	}
	if e.Recovered && p.live.keys[e.Key] != nil {
		return
	}
	k := &Key{Index: e.Key, Holder: e.Holder, Destructor: e.Destructor, Recovered: e.Recovered,
		Created: b.recovered(p, at, e.Stack, e.Recovered)}
	p.Keys, p.live.keys[e.Key] = append(p.Keys, k), k
}

func (b *Builder) deleteKey(p *Process, at trace.At, e *trace.KeyDelete) {
	act := b.act(p, at, e.Stack)
	k := p.live.keys[e.Key]
	if k == nil {
		k = &Key{Index: e.Key}
		p.StrayDeletes = append(p.StrayDeletes, k)
	}
	k.Deleted, k.Value = &act, e.Value
	delete(p.live.keys, e.Key)
}

func (b *Builder) captureThread(p *Process, at trace.At, e *trace.ThreadCapture) {
	c := p.Final()
	if c == nil {
		return
	}
	t := p.live.byTID[at.TID]
	if t == nil || t.Group != nil {
		t = b.thread(p, at)
	}
	if t == nil || c.byThread[t] != nil {
		return
	}
	tc := &ThreadCapture{Act: Act{Time: at.Time, Thread: t, Stack: e.Stack}, Wait: e.Wait,
		Interrupted: e.Interrupted, Owner: p.find(e.Wait.Owner, 0)}
	t.resumeShutdown(e.Stack)
	tc.Phase, tc.State = t.Phases[len(t.Phases)-1].Phase, t.span().State
	if tc.Phase == Running {
		tc.Phase = phaseOnStack(e.Stack)
	}
	if t.live != nil {
		tc.Call = t.live.call
	}
	// To be captured, a thread is stopped or woken. Its wait tells what it was doing until then.
	if e.Wait.Kind != trace.WaitNone && (tc.State != trace.OnCPU || e.Wait.Kind != trace.WaitSyscall) {
		tc.State = trace.Blocked
	} else if tc.State == trace.Stopped {
		tc.State = trace.OnCPU
	}
	if e.Suspended {
		tc.State = trace.Stopped
	}
	t.eventful = true
	if tc.Owner != nil {
		tc.Owner.eventful = true
	}
	c.Threads, c.byThread[t] = append(c.Threads, tc), tc
}

type objectKey struct {
	runtime, kind string
	id            uint64
}

func (b *Builder) object(p *Process, at trace.At, e *trace.Object) {
	act := b.act(p, at, e.Stack)
	if e.Action == trace.ThreadAttached || e.Action == trace.ThreadDetached {
		if t := act.Thread; t != nil {
			t.attach(e.Runtime, e.Action == trace.ThreadAttached)
		}
		return
	}
	use := Use{act, e.API, act.Time}
	if e.Action == trace.ObjectCreated && e.Since > 0 {
		use.Since = min(e.Since, act.Time)
	}
	key := objectKey{e.Runtime, e.Type, e.ID}
	o := p.live.objects[key]
	if o == nil || o.Destroyed && (e.Action == trace.ObjectCreated || e.Action == trace.ObjectAdopted) {
		if p.live.objects == nil {
			p.live.objects, p.live.objectCount = map[objectKey]*Object{}, map[objectKey]int{}
		}
		kind := objectKey{runtime: e.Runtime, kind: e.Type}
		p.live.objectCount[kind]++
		o = &Object{Runtime: e.Runtime, Type: e.Type, Module: e.Module, ID: e.ID, Number: p.live.objectCount[kind], Start: use.Since}
		p.Objects, p.live.objects[key] = append(p.Objects, o), o
	}
	if o.Owner == nil && e.Owner != 0 {
		o.Owner = p.owner(e)
	}
	switch e.Action {
	case trace.ObjectCreated:
		o.Start, o.Creations = min(o.Start, use.Since), append(o.Creations, use)
	case trace.ObjectReleased:
		o.Releases = append(o.Releases, use)
	case trace.ObjectDestroyed:
		if !o.Destroyed {
			o.End, o.Destroyed = max(act.Time, o.Start), true
		}
	case trace.ObjectAdopted:
		if t := p.live.byTID[e.Thread]; t != nil && t.Object != o {
			t.Object, o.Threads = o, append(o.Threads, t)
		}
	}
}

// owner finds the owning object. An event does not give its type: a pool belongs
// to a session or an Env, and a session to an Env.
func (p *Process) owner(e *trace.Object) *Object {
	var found *Object
	for _, kind := range []string{"session", "Env"} {
		if kind == e.Type {
			found = nil
		} else if o := p.live.objects[objectKey{e.Runtime, kind, e.Owner}]; o != nil && (found == nil || found.Destroyed) {
			found = o
		}
	}
	return found
}
