package evidence

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// hang emits who might end the waits that have no owner: the threads whose code refers
// to the variable waited on, and those whose ids are in an object being destroyed.
func (c *collector) hang() {
	const maxStacks, maxThreads, maxPerStack = 32, 64, 8
	var waited []uint64
	awaited := map[int]bool{}
	for _, t := range c.Threads {
		awaited[t.Event.Wait.Owner] = true
	}
	searched, polled := 0, 0
	for _, t := range c.Threads {
		w := t.Event.Wait
		if w.On.Addr != 0 && !w.Timed && w.Owner == 0 {
			waited = append(waited, w.On.Addr)
		}
		if len(t.Running) > 0 && searched < maxThreads {
			searched++
			(&holders{c, t, map[int]bool{}}).search()
		}
		if (w.Timed || w.Kind == trace.WaitNone) && (len(t.Running) > 0 || awaited[t.TID]) && polled < maxPerStack {
			polled++
			waited = append(waited, c.polls(t)...)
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
		for word := range c.held(t, s) {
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
		use.Data = c.Space.Pointer(use.Data.Addr)
		list = append(list, *use)
	}
	return list
}

// polls emits the loop that a thread is in, if only another thread can end it, and returns the words that it watches.
// A loop that counts, reads the clock or changes what it tests may just be slow.
func (c *collector) polls(t *Thread) []uint64 {
	path := c.path(t, t.Frames, 0)
	// A thread that runs may be in one long turn of an outer loop. One that sleeps is seen to wake.
	if t.Event.Wait.Kind == trace.WaitNone {
		path = path[:min(len(path), 1)]
	}
	for _, s := range path {
		loop := s.site.Loop
		// The library's own loop, around a sleep that a signal may cut short, is part of the sleep.
		if name := c.enclosing(s.site.PC); loop == nil || strings.HasPrefix(name, "_ZNSt") || strings.HasPrefix(name, "_ZN3std") {
			continue
		}
		var watched []uint64
		for _, exit := range loop.Exits {
			from, loaded := exit.Source()
			changed := slices.ContainsFunc(loop.Refs, func(r disasm.Ref) bool { return r.Access&damage != 0 && r.Data.Root() == from.Root() })
			if !loaded || changed || exit.Base == disasm.Stack {
				return nil
			}
			addr, _ := c.evaluate(t, s, from).value()
			if !slices.Contains(watched, addr) {
				watched = append(watched, addr)
			}
		}
		if len(watched) == 0 {
			watched = []uint64{0}
		}
		for _, addr := range watched {
			poll := &trace.Poll{At: t.Event.At, Frame: s.index}
			if addr != 0 {
				poll.Data = c.pointer(t, addr)
			}
			c.emit(poll)
		}
		return slices.DeleteFunc(watched, func(addr uint64) bool { return addr == 0 })
	}
	return nil
}
