package evidence

import (
	"slices"
	"time"

	"github.com/ortrace/ortrace/symbolize/disasm"
	"github.com/ortrace/ortrace/tracer/trace"
)

// maxStuck bounds the threads whose code and files are read in one capture.
const maxStuck = 64

// hang emits what tells a thread that is stuck from one that is idle or slow, and who might free it.
func (c *collector) hang() {
	const maxLoops = 8
	joined := map[int]bool{}
	for _, t := range c.Threads {
		joined[t.Event.Wait.Owner] = true
	}
	// The threads that teardown is likeliest to involve come first, so that a crowd of idle ones
	// cannot use up the bounds.
	involved := func(t *Thread) bool {
		return len(t.Running) > 0 || joined[t.TID] || t.Event.Wait.Owner != 0 || t.TID == c.At.PID
	}
	var first, rest []*Thread
	for _, t := range c.Threads {
		if involved(t) {
			first = append(first, t)
		} else {
			rest = append(rest, t)
		}
	}

	files := newFiles(c.At.PID)
	members := &members{collector: c, named: map[uint64]bool{}}
	var waited, tested []uint64
	for i, t := range slices.Concat(first, rest) {
		w := t.Event.Wait
		if w.On.Addr != 0 && !w.Timed && (w.Owner == 0 || w.Owner == t.TID) {
			waited = append(waited, w.On.Addr)
		}
		c.sources(t, files)
		if i >= maxStuck {
			continue
		}
		c.wakeup(t)
		c.hiddenCalls(t)
		(&holders{c, t, map[int]bool{}}).search()
		if i >= maxLoops {
			continue
		}
		path := c.path(t, t.Frames, 0)
		members.ofWait(t, path)
		tested = append(tested, c.flags(t, path, members)...)
		if (w.Timed || w.Kind == trace.WaitNone) && involved(t) {
			tested = append(tested, c.polls(t, path)...)
		}
	}
	for _, t := range first[:min(len(first), maxLoops)] {
		members.ofVariables(t, c.cues(t, tested))
	}
	c.mentions(waited, tested)
}

// wakeup emits who last woke a thread, where the back end knows.
func (c *collector) wakeup(t *Thread) {
	if t.Waker != 0 {
		ago := time.Duration(c.Capture.Time - t.Woken)
		c.emit(&trace.Wakeup{At: t.Event.At, Waker: t.Waker, Woken: max(c.At.Time-ago, 0)})
	}
}

// mentions emits who might end the waits that have no other owner: the threads whose
// code refers to an object that is waited on, or may change a word that is tested.
func (c *collector) mentions(waited, tested []uint64) {
	const maxStacks, maxPerStack = 32, 8
	wanted := slices.Sorted(slices.Values(slices.Concat(waited, tested)))
	if len(wanted) == 0 {
		return
	}
	type found struct {
		uses    []trace.Use
		threads int
	}
	stacks := map[*trace.Stack]*found{}
	for _, t := range c.Threads {
		f := stacks[t.Event.Stack]
		if f == nil && len(stacks) < maxStacks {
			f = &found{uses: c.usesNear(t, wanted, tested)}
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

// usesNear returns the data near the wanted addresses that a thread's functions refer to anywhere, since it
// may yet get there. A thread that only reads a tested word cannot end another's loop, so that is left out.
func (c *collector) usesNear(t *Thread, wanted, tested []uint64) []trace.Use {
	const objectSize, maxMentions = 256, 32
	u := &uses{index: map[uint64]*trace.Use{}}
	add := func(addr uint64, frame int, route trace.Route) {
		if i, _ := slices.BinarySearch(wanted, addr-objectSize); i < len(wanted) && wanted[i] < addr+objectSize {
			u.add(addr, frame, route)
		}
	}
	for _, s := range c.path(t, t.Frames, 0) {
		for word := range c.held(t, s) {
			add(word, s.index, trace.RouteHeld)
		}
		for _, ref := range c.reader.Function(s.site.Entry, frameBudget).Refs {
			for _, addr := range c.evaluate(t, s, ref.Data).steps {
				if ref.Access&^(disasm.Read|disasm.Test) != 0 || !slices.Contains(tested, addr) {
					add(addr, s.index, trace.RouteCode)
				}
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
