package record

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/tracer/internal/backend"
	"github.com/ortrace/ortrace/tracer/internal/probe"
	"github.com/ortrace/ortrace/tracer/trace"
)

// objectID names a runtime object.
type objectID struct {
	runtime, kind string
	id            uint64
}

// objectCall is a call to a runtime's API that has not returned.
type objectCall struct {
	object *probe.Object
	// value is the owner of what is being created, or the object being released.
	value   uint64
	since   time.Duration
	stack   *trace.Stack
	threads []int
}

func (p *process) objectHit(t *thread, hit *backend.Hit) {
	object, v := hit.Probe.Object, &hit.Values
	if object == nil {
		return
	}
	event := trace.Object{At: p.at(hit.At), Runtime: object.Runtime, Type: object.Type, API: object.API, ID: v[0]}
	if im := p.space.Loaded(hit.Bias + hit.Probe.Addr); im != nil {
		event.Module = im.Module
	}
	if object.Marked {
		p.marker(event, hit)
		return
	}
	switch hit.Probe.Kind {
	case probe.ObjectCreate:
		t.enter(objectCall{object: object, value: v[0], since: event.Time, stack: p.stack(hit)})
	case probe.ObjectCreateReturn:
		if c, ok := t.leave(object); ok && event.ID != 0 {
			p.created(event, c)
		}
	case probe.ObjectRelease:
		t.enter(objectCall{object: object, value: v[0]})
		if event.ID != 0 { // Releasing NULL is common and does nothing.
			event.Stack = p.stack(hit)
			p.emitObject(event, trace.ObjectReleased)
		}
	case probe.ObjectReleaseReturn:
		c, _ := t.leave(object)
		id := objectID{object.Runtime, object.Type, c.value}
		if p.objects[id] > 1 {
			p.objects[id]--
		} else if p.objects[id] == 1 {
			delete(p.objects, id)
			event.ID = c.value
			p.emitObject(event, trace.ObjectDestroyed)
		}
	}
}

// created records an object of a runtime without markers, which owns the threads that its creation started.
func (p *process) created(event trace.Object, c objectCall) {
	p.objects[objectID{event.Runtime, event.Type, event.ID}]++
	event.Owner, event.Since, event.Stack = c.value, c.since, c.stack
	p.emitObject(event, trace.ObjectCreated)
	event.Stack = nil
	for _, event.Thread = range c.threads {
		p.emitObject(event, trace.ObjectAdopted)
	}
}

// markerActions gives the step that each marker stands for.
var markerActions = map[probe.Kind]trace.ObjectAction{
	probe.ObjectCreateReturn:  trace.ObjectCreated,
	probe.ObjectRelease:       trace.ObjectReleased,
	probe.ObjectReleaseReturn: trace.ObjectDestroyed,
	probe.ObjectWorker:        trace.ObjectAdopted,
	probe.ThreadAttach:        trace.ThreadAttached,
	probe.ThreadDetach:        trace.ThreadDetached,
}

func (p *process) marker(event trace.Object, hit *backend.Hit) {
	action := markerActions[hit.Probe.Kind]
	event.Owner, event.Since, event.Thread, event.Stack = hit.Values[1], event.Time, hit.TID, p.stack(hit)
	// A marker names its caller, because a stack does not always lead back across cgo.
	if caller := hit.Values[2]; caller != 0 && event.Stack != nil {
		whole := event.Stack
		event.Stack = &trace.Stack{Locations: []*trace.Location{p.space.Caller(caller)}}
		if i := slices.IndexFunc(whole.Locations, func(l *trace.Location) bool { return l.Addr == caller }); i >= 0 {
			event.Stack = &trace.Stack{Locations: whole.Locations[i:], Complete: whole.Complete}
		}
	}
	p.emitObject(event, action)
}

func (p *process) emitObject(event trace.Object, action trace.ObjectAction) {
	event.Action = action
	p.emit(&event)
}

func (t *thread) enter(c objectCall) {
	if len(t.objects) < maxNesting {
		t.objects = append(t.objects, c)
	}
}

// leave ends the latest call to this API function, and any inside it that an exception ended.
func (t *thread) leave(object *probe.Object) (objectCall, bool) {
	for i, c := range slices.Backward(t.objects) {
		if *c.object == *object {
			t.objects = t.objects[:i]
			return c, true
		}
	}
	return objectCall{}, false
}
