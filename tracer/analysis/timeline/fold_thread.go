package timeline

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/trace"
)

// maxNesting bounds the depth of calls. Real destructors nest a few deep, so
// anything beyond it comes from returns that were lost.
const maxNesting = 64

// spanRoom is more than a short thread has spans.
const spanRoom = 128

// liveThread is what the fold needs of a thread until it ends. Until then, Thread.End is the time of its latest event.
type liveThread struct {
	call     *Call
	shutdown *ShutdownCall
	dlcloses []*Dlclose
	// join is the thread's own join, and joiner that of another thread for this one.
	join, joiner *Join
	// base is the phase outside any call.
	base    Phase
	exiting bool
	// implied marks a thread whose creation has not been seen.
	implied bool
	waiting map[registrationKey][]*Registration
	indexed int
}

func (p *Process) startThread(tid int, at time.Duration) *Thread {
	p.live.threads++
	room := p.live.room
	p.live.room = nil
	if room == nil {
		room = make([]Span, 0, 2)
	}
	t := &Thread{
		Process: p, Number: p.live.threads, TID: tid, Name: p.live.name, Start: at, End: at,
		Created: Act{Time: at},
		Phases:  append(make([]PhaseSpan, 0, 3), PhaseSpan{Start: at}),
		States:  append(room, Span{Start: at, State: trace.Runnable}),
		live:    &liveThread{},
	}
	p.Threads, p.live.byTID[tid], p.live.alive[t] = append(p.Threads, t), t, struct{}{}
	return t
}

// running returns the live thread with an id, or nil.
func (p *Process) running(tid int) *Thread {
	if t := p.live.latest; t != nil && t.TID == tid && t.live != nil {
		return t
	}
	if t := p.live.byTID[tid]; t != nil && t.live != nil {
		p.live.latest = t
		return t
	}
	return nil
}

// thread returns an event's thread, which it starts if need be, or nil for an event without one.
func (b *Builder) thread(p *Process, at trace.At) *Thread {
	t := p.running(at.TID)
	if t == nil && at.TID != 0 && at.TID != p.PID {
		b.tl.Counts.Threads++
		t = p.startThread(at.TID, max(at.Time, p.Start))
		t.live.implied = true
	}
	return t
}

// find returns the thread that another refers to, dead or alive or lost in a fork, or nil.
func (p *Process) find(tid int, handle uint64) *Thread {
	// A thread that waits to be joined keeps its handle, but its id may be given out again.
	if t := p.live.byHandle[handle]; t != nil && t.TID == tid {
		return t
	}
	if t := p.live.byTID[tid]; t != nil {
		return t
	}
	for _, t := range p.Lost {
		if t.TID == tid || tid == 0 && handle != 0 && t.Handle == handle {
			return t
		}
	}
	return nil
}

func (b *Builder) create(p *Process, at trace.At, e *trace.ThreadCreate) {
	act := b.recovered(p, at, e.Stack, e.Recovered)
	t := p.running(e.Child)
	seenCreated := t != nil && !t.live.implied && !t.Recovered
	if seenCreated && !e.Recovered && !t.IsMain() {
		t.end(act.Time, Finished) // Its id is in use again, so its exit was lost.
		t = nil
	}
	if t == nil {
		b.tl.Counts.Threads++
		t = p.startThread(e.Child, max(act.Time, p.Start))
		if act.Thread != nil {
			t.Name = act.Thread.Name
		}
	} else if e.Recovered && t.Created.Thread != nil {
		return
	}
	t.live.implied = false
	t.Created, t.Handle, t.Routine, t.Body, t.Detached, t.Recovered = act, e.Handle, e.Routine, e.Body, e.Detached, e.Recovered
	if e.Handle != 0 {
		if old := p.live.byHandle[e.Handle]; old != nil && old.Group != nil {
			p.forget(old)
		}
		p.live.byHandle[e.Handle] = t
	}
}

// forget drops a folded thread from the indexes.
func (p *Process) forget(t *Thread) {
	if p.live == nil {
		return
	}
	if p.live.byTID[t.TID] == t {
		delete(p.live.byTID, t.TID)
	}
	if p.live.byHandle[t.Handle] == t {
		delete(p.live.byHandle, t.Handle)
	}
}

// reap is called just before a thread is marked as joined or detached.
func (t *Thread) reap() {
	if t.Group != nil && t.Unjoined() {
		t.Group.Unjoined--
		t.Process.forget(t)
	}
}

// advance moves the thread's clock, which never runs backwards, and returns it.
func (t *Thread) advance(at time.Duration) time.Duration {
	t.End = max(t.End, at)
	t.Process.End = max(t.Process.End, t.End)
	return t.End
}

func (t *Thread) end(at time.Duration, fate Fate) {
	if held := t.Process.held; fate == Killed && t.Process.frozen(at) {
		held.End, at = max(held.End, at), held.Start
	}
	now, live := t.advance(at), t.live
	t.Fate, t.span().End, t.Phases[len(t.Phases)-1].End = fate, now, now
	for c := live.call; c != nil; c = c.Parent {
		c.End, t.eventful = now, true
	}
	for c := live.shutdown; c != nil; c = c.Parent {
		c.End = now
	}
	for _, d := range live.dlcloses {
		d.End = now
	}
	for i := range t.Attachments {
		if a := &t.Attachments[i]; !a.Detached {
			a.End = now
		}
	}
	if fate == Finished {
		t.endJoin(now)
		if j := live.joiner; j != nil && j.Thread.live != nil && j.Thread.live.join == j {
			j.Thread.endJoin(now)
		}
	} else if live.join != nil {
		live.join.End = now
	}
	// Growing arrays for each thread would be most of the fold's allocations, so it keeps a tight copy
	// and passes the array on.
	if room := t.States; cap(room) <= spanRoom {
		t.States, t.Process.live.room = slices.Clone(room), room[:0]
	}
	t.completeSamples()
	t.live = nil
	delete(t.Process.live.alive, t)
}

// span returns the latest span.
func (t *Thread) span() *Span { return &t.States[len(t.States)-1] }

func (t *Thread) setState(at time.Duration, state trace.State, futex trace.Pointer) {
	next := Span{Start: t.advance(at), State: state}
	if state == trace.Blocked {
		next.Futex, next.Join = futex, t.live.join
	} else if j := t.span().Join; j != nil && j.Timed && state != trace.Stopped {
		t.endJoin(next.Start) // It may have given up, which leaves no event.
	}
	t.push(next)
}

// push ends the latest span where the next one starts.
func (t *Thread) push(next Span) {
	if last := t.span(); last.Start == next.Start {
		t.States = t.States[:len(t.States)-1]
	} else {
		last.End = next.Start
	}
	if len(t.States) > 0 {
		last := t.span()
		sameWait := last.Join == next.Join && last.Futex == next.Futex
		unmixed := last.Mixed == nil && next.Mixed == nil
		if unmixed && last.State == next.State && sameWait {
			return
		}
	}
	t.States = append(t.States, next)
}

func (t *Thread) addTotals(at time.Duration, e *trace.StateTotals) {
	now := t.advance(at)
	since := min(max(e.Since, t.span().Start), now)
	times := StateTimes{clamp(e.OnCPU), clamp(e.Runnable), clamp(e.Blocked), clamp(e.Stopped)}
	if since < now && times.Sum() > 0 {
		times = scale(times, now-since)
		t.push(Span{Start: since, Mixed: &times, State: commonest(times)})
	}
	t.setState(now, e.State, trace.Pointer{})
}

func (b *Builder) join(p *Process, at trace.At, e *trace.Join) {
	j := &Join{Act: b.act(p, at, e.Stack), Target: p.find(e.Target, e.Handle), Handle: e.Handle, Timed: e.Timed}
	t, target := j.Thread, j.Target
	if t == nil {
		return
	}
	j.End, t.live.join = j.Time, j
	if target == nil || target.Group == nil {
		t.Joins = append(t.Joins, j)
	}
	if target == nil || target.Process != p {
		t.eventful = true
		return
	}
	target.reap()
	target.Joined = j
	if target.live != nil {
		target.live.joiner = j
	} else if target.Fate == Finished {
		t.endJoin(target.End)
	}
}

func (t *Thread) endJoin(at time.Duration) {
	if j := t.live.join; j != nil {
		j.End, j.Finished, t.live.join = max(at, j.Time), true, nil
	}
}

func (t *Thread) attach(runtime string, attached bool) {
	if attached {
		t.Attachments = append(t.Attachments, Attachment{Runtime: runtime, Start: t.End})
		return
	}
	for i := len(t.Attachments) - 1; i >= max(0, len(t.Attachments)-maxNesting); i-- {
		if a := &t.Attachments[i]; a.Runtime == runtime && !a.Detached {
			a.End, a.Detached = t.End, true
			return
		}
	}
}

type registrationKey struct{ function, object uint64 }

func keyOf(function *trace.Location, object trace.Pointer) registrationKey {
	if function == nil {
		return registrationKey{0, object.Addr}
	}
	return registrationKey{function.Addr, object.Addr}
}

func (b *Builder) register(p *Process, at trace.At, e *trace.Register) {
	r := &Registration{b.recovered(p, at, e.Stack, e.Recovered), e.Kind, e.Recovered, e.Function, e.Object, e.Owner}
	if e.Kind != trace.TLSDestructor {
		p.Handlers = append(p.Handlers, r)
	} else if t := b.thread(p, at); t != nil {
		t.Registrations = append(t.Registrations, r)
	}
}

// take removes and returns the latest waiting registration with a key, or nil.
func take(waiting map[registrationKey][]*Registration, key registrationKey) *Registration {
	list := waiting[key]
	if len(list) == 0 {
		return nil
	}
	waiting[key] = list[:len(list)-1]
	if len(list) == 1 {
		delete(waiting, key)
	}
	return list[len(list)-1]
}

// takeHandler indexes handlers only when one is called: most forks exec without calling any.
func (p *Process) takeHandler(key registrationKey) *Registration {
	live := p.live
	if live.waiting == nil {
		live.waiting = map[registrationKey][]*Registration{}
	}
	for _, r := range p.Handlers[live.indexed:] {
		if k := keyOf(r.Function, r.Object); !p.ran[r] {
			live.waiting[k] = append(live.waiting[k], r)
		}
	}
	live.indexed = len(p.Handlers)
	r := take(live.waiting, key)
	if r != nil {
		if p.ran == nil {
			p.ran = map[*Registration]bool{}
		}
		p.ran[r] = true
	}
	return r
}

func (t *Thread) takeRegistration(key registrationKey) *Registration {
	live := t.live
	fresh := t.Registrations[live.indexed:]
	live.indexed = len(t.Registrations)
	if n := len(fresh); n == 1 && keyOf(fresh[0].Function, fresh[0].Object) == key {
		return fresh[0]
	} else if n > 0 && live.waiting == nil {
		live.waiting = map[registrationKey][]*Registration{}
	}
	for _, r := range fresh {
		k := keyOf(r.Function, r.Object)
		live.waiting[k] = append(live.waiting[k], r)
	}
	return take(live.waiting, key)
}

func (b *Builder) call(p *Process, at trace.At, e *trace.Call) {
	act := b.act(p, at, nil)
	t := act.Thread
	if t == nil || e.Kind > trace.ELFDestructor {
		return
	}
	live := t.live
	// One key destructor never runs inside another, so the return of the first was lost.
	if c := live.call; c != nil && (c.Depth >= maxNesting || c.Kind == trace.KeyDestructor && e.Kind == trace.KeyDestructor) {
		t.leave(act.Time, 0)
	}
	c := &Call{Thread: t, Parent: live.call, Start: act.Time, End: act.Time, Kind: e.Kind,
		Function: e.Function, Object: e.Object, Held: e.Held, KeyIndex: e.Key, Round: e.Round}
	if c.Parent != nil {
		c.Depth = c.Parent.Depth + 1
	}
	if n := len(live.dlcloses); n > 0 {
		c.Dlclose = live.dlcloses[n-1]
	}
	switch e.Kind {
	case trace.KeyDestructor:
		b.tl.Counts.KeyDestructors++
		c.Key = p.live.keys[e.Key]
		if c.Key != nil {
			c.Key.Calls++
		}
		t.eventful = t.eventful || e.Round > 1 || e.Object.Variable != nil && e.Object.Variable.TLS
	case trace.TLSDestructor:
		b.tl.Counts.TLSDestructors++
		c.Registration = t.takeRegistration(keyOf(e.Function, e.Object))
		for _, earlier := range t.Calls[max(len(t.Calls)-maxNesting, 0):] {
			t.eventful = t.eventful || earlier.Kind == e.Kind && earlier.Object.Addr == e.Object.Addr
		}
	case trace.ExitHandler:
		b.tl.Counts.ExitHandlers++
		b.spend(len(p.Handlers) - p.live.indexed)
		c.Registration = p.takeHandler(keyOf(e.Function, e.Object))
	case trace.ELFDestructor:
		b.tl.Counts.ELFDestructors++
	}
	// A thread whose own destructors have begun never goes back to running.
	ending := live.exiting || e.Kind == trace.KeyDestructor || e.Kind == trace.TLSDestructor
	if ending && c.Parent == nil && c.Dlclose == nil {
		live.base = phaseOf[e.Kind]
	}
	if t.Calls == nil {
		t.Calls = make([]*Call, 0, 6)
	}
	t.Calls, live.call = append(t.Calls, c), c
	t.updatePhase()
}

var phaseOf = [...]Phase{
	trace.KeyDestructor: KeyDestructors,
	trace.TLSDestructor: TLSDestructors,
	trace.ExitHandler:   ExitHandlers,
	trace.ELFDestructor: ELFDestructors,
}

// leaveDestructors gives the time after the last ELF destructor back to exit, which then flushes the streams.
func (t *Thread) leaveDestructors() {
	if t.live.call == nil && t.live.base == ELFDestructors {
		var returned time.Duration
		for c := t.Calls[len(t.Calls)-1]; c != nil; c = c.Parent {
			returned = c.End
		}
		t.live.base = ExitHandlers
		t.enterPhase(max(returned, t.Phases[len(t.Phases)-1].Start))
	}
}

// leave ends the innermost call.
func (t *Thread) leave(at time.Duration, left uint64) {
	now := t.advance(at)
	t.endJoin(now)
	if c := t.live.call; c != nil {
		c.End, c.Finished, c.Left, t.live.call = now, true, left, c.Parent
		t.eventful = t.eventful || left != 0
		t.updatePhase()
	}
}

func (t *Thread) leaveDlclose(at time.Duration) {
	live := t.live
	n := len(live.dlcloses)
	if n == 0 {
		return
	}
	d := live.dlcloses[n-1]
	for live.call != nil && live.call.Dlclose == d {
		t.leave(at, 0)
	}
	d.End, d.Finished, live.dlcloses = t.advance(at), true, live.dlcloses[:n-1]
	t.endJoin(d.End)
	t.updatePhase()
}

// updatePhase starts a new phase, if need be, at the thread's latest event.
func (t *Thread) updatePhase() { t.enterPhase(t.End) }

func (t *Thread) enterPhase(at time.Duration) {
	phase := t.live.base
	if len(t.live.dlcloses) > 0 {
		phase = InDlclose
	} else if c := t.live.call; c != nil {
		phase = phaseOf[c.Kind]
	}
	if last := &t.Phases[len(t.Phases)-1]; last.Start == at {
		t.Phases = t.Phases[:len(t.Phases)-1]
	} else {
		last.End = at
	}
	if n := len(t.Phases); n == 0 || t.Phases[n-1].Phase != phase {
		t.Phases = append(t.Phases, PhaseSpan{Start: at, Phase: phase})
	}
}
