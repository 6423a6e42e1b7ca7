package chart

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
	"github.com/ortrace/ortrace/ui/internal/stopping"
)

func (b *builder) fillProcess(p *timeline.Process) {
	dlcloses, exits := map[*timeline.Thread][]*timeline.Dlclose{}, map[*timeline.Thread]*timeline.Exit{}
	for _, d := range p.Dlcloses {
		dlcloses[d.Thread] = append(dlcloses[d.Thread], d)
	}
	for _, e := range slices.Backward(p.Exits) {
		exits[e.Thread] = e
		b.mark(p, e.Act, "exit("+strconv.Itoa(e.Status)+")")
	}
	for _, t := range p.Threads {
		b.fillThread(t, dlcloses[t], exits[t])
	}
	if p.Previous != nil {
		b.arrow(Create, p.Previous.Main(), p.Start, p.Main(), p.Start, "exec")
	} else if p.Main().Created.Thread == nil {
		b.arrow(Create, p.ParentThread, p.Start, p.Main(), p.Start, "fork")
	}

	for _, r := range p.Handlers {
		b.markRegistration(p, r)
	}
	for _, k := range p.Keys {
		destructor := "none"
		if k.Destructor != nil {
			destructor = describe.Short(k.Destructor.Symbol())
		}
		b.mark(p, k.Created, "create key "+strconv.Itoa(k.Index), "Destructor", destructor, "Stored in", describe.Short(k.Holder.Variable.Label()))
	}
	for _, k := range slices.Concat(p.Keys, p.StrayDeletes) {
		if k.Deleted != nil {
			b.mark(p, *k.Deleted, "delete key "+strconv.Itoa(k.Index))
		}
	}
	for _, f := range p.FailedKeys {
		b.mark(p, f.Act, "pthread_key_create failed with "+trace.ErrnoName(f.Errno))
	}
	for _, f := range p.FailedThreads {
		b.mark(p, f.Act, "pthread_create failed with "+trace.ErrnoName(f.Errno))
	}
	for _, t := range p.Throws {
		b.mark(p, t.Act, "throw "+describe.Short(t.Type))
	}
	b.markStops(p)
	for _, c := range p.Captures {
		b.addCapture(p, c)
	}
	b.Sections[b.processes[p]].Ending = b.ending(p)
}

// mark puts an act on the lane of its thread, unless p only inherited it.
func (b *builder) mark(p *timeline.Process, act timeline.Act, name string, facts ...string) {
	if lane := b.lane(act.Thread); lane != None && act.Thread.Process == p {
		item := Item{act.Time, act.Time, b.text(name), b.note(b.stack(act.Stack), Origin{}, facts...), kindEvent}
		b.Lanes[lane].Marks = append(b.Lanes[lane].Marks, item)
	}
}

func (b *builder) markRegistration(p *timeline.Process, r *timeline.Registration) {
	if r.Thread != nil && r.Thread.Process == p {
		b.mark(p, r.Act, "register "+b.Strings[b.symbol(r.Function)], "Kind", describe.Kind(r.Kind), "Object", describe.Short(r.Object.Variable.Label()))
	}
}

func (b *builder) addCapture(p *timeline.Process, c *timeline.Capture) {
	for _, t := range c.Threads {
		name, facts := "last seen here", []string{"Doing", describe.Wait(t)}
		if c.Reason == trace.CaptureSignal && t.Thread == c.Thread {
			name, facts = trace.SignalName(c.Signal), append(facts, "Message", c.Message, "Last words", c.LastWords)
			if c.Code > 0 {
				facts = append(facts, "Fault address", c.Fault.Name())
			}
		}
		b.mark(p, t.Act, name, facts...)
		if t.Owner == nil || c.Reason == trace.CaptureExit {
			continue
		}
		since := t.Time
		if i := waitSpan(t); i >= 0 {
			since = t.Thread.States[i].Start
		}
		label := "waits for " + t.Wait.Kind.String()
		if t.Wait.Kind == trace.WaitJoin {
			label = "joins"
		}
		// A crash is not about who was waiting at the time, and the states say that anyway.
		if !stopping.Crashed(c) {
			b.arrow(Wait, t.Thread, since, t.Owner, t.Time, label)
		}
	}
}

func (b *builder) ending(p *timeline.Process) *Ending {
	switch c := p.Final(); {
	case c != nil && c.Reason == trace.CaptureTimeout:
		return &Ending{"timed out", c.Time, None, true}
	case c != nil && c.Reason == trace.CaptureInterrupt:
		return &Ending{"interrupted", c.Time, None, true}
	case c != nil && c.Reason == trace.CaptureSignal:
		return &Ending{trace.SignalName(c.Signal), c.Time, b.lane(c.Thread), false}
	case p.Outcome.Kind == trace.OutcomeSignal:
		return &Ending{trace.SignalName(p.Outcome.Signal), p.End, None, false}
	case p.Outcome.Kind == trace.OutcomeTimeout:
		return &Ending{"timed out", p.End, None, true}
	}
	return nil
}

func (b *builder) placeObjects(p *timeline.Process, process int) {
	if len(p.Objects) == 0 {
		return
	}
	s := Section{Label: "Runtime objects", Detail: describe.Number(len(p.Objects)), Parent: process, Collapsed: len(p.Objects) > openLanes}
	b.section(s, func(section int) {
		for _, o := range p.Objects {
			index := len(b.Lanes)
			b.Lanes = append(b.Lanes, Lane{Section: section, Label: b.text(fmt.Sprint(o.Type, " ", o.Number)), Detail: b.text(o.Runtime),
				Start: o.Start, End: max(o.Start, o.End)})
			b.deferred = append(b.deferred, func() { b.fillObject(p, o, &b.Lanes[index]) })
		}
	})
}

func (b *builder) fillObject(p *timeline.Process, o *timeline.Object, lane *Lane) {
	origin, owner := Origin{}, ""
	if len(o.Creations) > 0 {
		origin = b.origin("Created", o.Creations[0].Began())
	}
	if o.Owner != nil {
		owner = describe.Object(o.Owner)
	}
	lane.Note = b.note(0, origin, "Runtime", o.Runtime, "Owner", owner, "Threads", describe.Number(len(o.Threads)),
		"Creations", describe.Number(len(o.Creations)), "Releases", describe.Number(len(o.Releases)), "Destroyed", never(o.Destroyed))
	lane.Bar = []Item{{lane.Start, lane.End, lane.Label, lane.Note, kindObject}}
	for _, use := range slices.Concat(o.Creations, o.Releases) {
		b.mark(p, use.Began(), use.API, "Object", describe.Object(o))
		note := b.note(0, b.origin("Called", use.Began()))
		lane.Marks = append(lane.Marks, Item{use.Since, use.Since, b.text(use.API), note, kindEvent})
	}
}

// placeLibraries gives each file a lane. Those that came and went at run time are kept apart from the
// many that were always there. One that a child only inherited has its lane in the parent.
func (b *builder) placeLibraries(p *timeline.Process, process int) {
	onlyInherited := func(m *timeline.Module) bool {
		untouched := m.Loaded.Time < p.Start && (m.Unloaded == nil || m.Unloaded.Time < p.Start)
		return p.Forked && untouched && !b.troubled[p.PID]
	}
	var dynamic, lasting []string
	lives := map[string][]*timeline.Module{}
	for _, m := range p.Modules {
		switch {
		case m.Main || onlyInherited(m):
			continue
		case lives[m.Path] != nil:
		case m.Unloaded != nil || m.Loaded.Stack != nil && m.Loaded.Time >= p.Start:
			dynamic = append(dynamic, m.Path)
		default:
			lasting = append(lasting, m.Path)
		}
		lives[m.Path] = append(lives[m.Path], m)
	}
	place := func(label string, paths []string, collapsed bool) {
		if len(paths) == 0 {
			return
		}
		b.section(Section{Label: label, Detail: describe.Number(len(paths)), Parent: process, Collapsed: collapsed}, func(section int) {
			for _, path := range paths {
				index := len(b.Lanes)
				b.Lanes = append(b.Lanes, Lane{Section: section, Label: b.text(lives[path][0].Name())})
				b.deferred = append(b.deferred, func() { b.fillLibrary(p, lives[path], &b.Lanes[index]) })
			}
		})
	}
	place("Libraries from dlopen", dynamic, len(dynamic) > openLanes)
	place("Libraries from the start", lasting, true)
}

func (b *builder) fillLibrary(p *timeline.Process, lives []*timeline.Module, lane *Lane) {
	lane.Start = max(p.Start, lives[0].Loaded.Time)
	lane.End = lane.Start
	for i, m := range lives {
		// The same file can be mapped twice at once, in two namespaces. Each life then ends where the next begins.
		start, next := max(lane.End, m.Loaded.Time), p.End
		if i+1 < len(lives) {
			next = lives[i+1].Loaded.Time
		}
		next = max(start, next)
		facts := []string{"Path", m.Path, "Addresses", fmt.Sprintf("%#x to %#x", m.Start, m.End)}
		lane.Note, lane.End = b.note(0, b.origin("Loaded", m.Loaded), facts...), next
		if m.Unloaded != nil {
			lane.End = min(next, max(start, m.Unloaded.Time))
		}
		lane.Bar = append(lane.Bar, Item{start, lane.End, b.text(m.Name() + " mapped"), lane.Note, kindLibrary})
		if m.Loaded.Stack != nil {
			b.mark(p, m.Loaded, "load "+m.Name())
		}
		if m.Unloaded != nil {
			act := m.Unloaded.Act
			if m.Unloaded.Dlclose != nil {
				act = m.Unloaded.Dlclose.Act
			}
			lane.Bar = append(lane.Bar, Item{lane.End, next, b.text(m.Name() + " unmapped"), b.note(0, b.origin("Closed", act), facts...), kindUnmapped})
		}
	}
}
