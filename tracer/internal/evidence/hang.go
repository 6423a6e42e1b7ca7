package evidence

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// hang emits who might end the waits that have no owner: the threads whose code refers
// to the variable waited on, and those whose ids are in an object being destroyed.
func (c *collector) hang() {
	const maxStacks, maxThreads, maxPerStack = 32, 64, 8
	var waited []uint64
	destroying := 0
	for _, t := range c.Threads {
		w := t.Event.Wait
		if w.On.Variable != nil && !w.Timed && w.Owner == 0 && !w.On.Variable.Module.System {
			waited = append(waited, w.On.Addr)
		}
		if len(t.Running) > 0 && destroying < maxThreads {
			destroying++
			(&holders{c, t, map[int]bool{}}).search()
		}
	}
	if len(waited) == 0 {
		return
	}
	slices.Sort(waited)
	type found struct {
		uses    []trace.Use
		threads int
	}
	stacks := map[*trace.Stack]*found{}
	for _, t := range c.Threads {
		f := stacks[t.Event.Stack]
		if f == nil && len(stacks) < maxStacks {
			f = &found{uses: c.mentions(t, waited)}
			stacks[t.Event.Stack] = f
		}
		if f == nil || f.threads >= maxPerStack {
			continue
		}
		f.threads++
		for _, use := range f.uses {
			use.At = t.Event.At
			c.emit(&use)
		}
	}
}

// mentions returns the data near the given addresses that a thread's functions refer to anywhere, since it may yet get there.
func (c *collector) mentions(t *Thread, waited []uint64) []trace.Use {
	const objectSize, maxMentions = 256, 32
	u := &uses{index: map[uint64]*trace.Use{}}
	add := func(addr uint64, frame int, route trace.Route) {
		if i, _ := slices.BinarySearch(waited, addr-objectSize); i < len(waited) && waited[i] < addr+objectSize {
			u.add(addr, frame, route)
		}
	}
	for _, s := range c.path(t, t.Frames, 0) {
		for _, word := range c.held(t, s) {
			add(word, s.index, trace.RouteHeld)
		}
		for _, ref := range c.reader.Function(s.site.Entry, frameBudget).Refs {
			for _, addr := range c.evaluate(t, s, ref.Data).steps {
				add(addr, s.index, trace.RouteCode)
			}
		}
	}
	var list []trace.Use
	for _, use := range u.list[:min(len(u.list), maxMentions)] {
		if use.Data = c.Space.Pointer(use.Data.Addr); use.Data.Variable != nil {
			list = append(list, *use)
		}
	}
	return list
}
