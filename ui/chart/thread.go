package chart

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// fillThread fills a thread's lane. Its dlcloses and its call of exit, which may be nil, come from its process.
func (b *builder) fillThread(t *timeline.Thread, dlcloses []*timeline.Dlclose, exit *timeline.Exit) {
	lane := &b.Lanes[b.lanes[t]]
	routine, last := "", t.Process.Final().Of(t)
	if t.Entry() != nil {
		routine = b.Strings[b.symbol(t.Entry())]
	}
	lane.Note = b.ownNote(b.capturedStack(last), b.origin("Created", t.Created), "Thread id", strconv.Itoa(t.TID), "Start routine", routine, "End", fate(t))
	lane.Bar = b.states(t, last)
	lane.Nested = nest(slices.Concat(b.phases(t, exit), b.dlcloses(dlcloses), b.calls(t, exit, last), b.shutdowns(t)))

	b.arrow(Create, t.Created.Thread, t.Created.Time, t, t.Start, "create")
	for _, j := range t.Joins {
		if j.Finished && j.Target != nil && j.Target.End <= max(j.End, j.Time) {
			b.arrow(Join, j.Target, j.Target.End, t, max(j.End, j.Time), "join")
		}
		b.mark(t.Process, j.Act, "join "+describe.Label(j.Target))
	}
	if !t.IsMain() {
		b.mark(t.Process, t.Created, "create "+describe.Label(t))
	}
	for _, r := range t.Registrations {
		b.markRegistration(t.Process, r)
	}
	if t.DetachedBy != nil {
		b.mark(t.Process, *t.DetachedBy, "detach "+describe.Label(t))
	}
	if t.Cancelled != nil {
		b.mark(t.Process, *t.Cancelled, "cancel "+describe.Label(t))
	}
	if t.Quit != nil {
		b.mark(t.Process, *t.Quit, "pthread_exit")
	}
}

func fate(t *timeline.Thread) string {
	switch {
	case t.Fate == timeline.Alive:
		return "still alive"
	case t.Fate == timeline.Killed:
		return "ended with its process"
	case t.Joined != nil:
		return "finished and was joined"
	case t.Unjoined():
		return "finished and was never joined"
	}
	return "finished"
}

func (b *builder) capturedStack(c *timeline.ThreadCapture) Stack {
	if c == nil {
		return 0
	}
	return b.stack(c.Stack)
}

func (b *builder) arrow(kind ArrowKind, from *timeline.Thread, start time.Duration, to *timeline.Thread, end time.Duration, label string) {
	if from, to := b.lane(from), b.lane(to); from != None && to != None {
		b.Arrows = append(b.Arrows, Arrow{kind, from, to, min(start, end), end, b.text(label)})
	}
}

// longestStop bounds the time from waking a thread to capturing it. An earlier span was another wait.
const longestStop = 100 * time.Millisecond

// waitSpan returns the index of the span in which a captured thread waited, or -1. It
// need not be the last: stopping a thread for the capture wakes it.
func waitSpan(c *timeline.ThreadCapture) int {
	// The calls by which a thread ends its process do not sleep.
	ends := []string{"exit_group", "exit", "kill", "tkill", "tgkill"}
	if c == nil || c.Wait.Kind == trace.WaitNone || slices.Contains(ends, c.Wait.Syscall) {
		return -1
	}
	for i, s := range slices.Backward(c.Thread.States) {
		joined := s.Join != nil && s.Join.Finished && s.Join.End < c.Time && c.Wait.Kind != trace.WaitJoin
		if s.End < c.Time-longestStop || joined {
			break
		}
		if s.Start <= c.Time && s.State == trace.Blocked {
			return i
		}
	}
	return -1
}

func (b *builder) states(t *timeline.Thread, last *timeline.ThreadCapture) []Item {
	var names [4]Text
	for state := range names {
		names[state] = b.text(trace.State(state).String())
	}
	items, waiting := make([]Item, 0, len(t.States)), waitSpan(last)
	for i, s := range t.States {
		item := Item{Start: s.Start, End: s.End, Name: names[s.State], Kind: Kind(s.State)}
		switch {
		case s.Start == s.End && len(t.States) > 1:
			continue
		case s.Mixed != nil:
			var facts []string
			for state, d := range s.Mixed {
				facts = append(facts, trace.State(state).String(), describe.Duration(d))
			}
			item.Name, item.Note = b.text("mostly "+s.State.String()), b.note(0, Origin{}, facts...)
		case i == waiting:
			item.Name, item.Note = b.text(describe.Wait(last)), b.note(b.stack(last.Stack), Origin{})
		case 0 <= waiting && waiting < i && s.Start <= last.Time && last.Time <= s.End:
			item.Name, item.Note = b.text(s.State.String()+" while "+describe.Wait(last)), b.note(b.stack(last.Stack), Origin{})
		case s.Join != nil:
			item.Name, item.Note = b.text("joining "+describe.Label(s.Join.Target)), b.note(b.stack(s.Join.Stack), Origin{})
		case s.Futex.Variable != nil:
			item.Name = b.text("waiting on " + describe.Short(describe.Data(s.Futex)))
		}
		items = append(items, item)
	}
	return items
}

// phases returns the outermost stretches of destructors. A phase that a destructor
// enters by calling dlclose or exit does not interrupt the one around it.
func (b *builder) phases(t *timeline.Thread, exit *timeline.Exit) []Item {
	var items []Item
	for _, s := range t.Phases {
		if s.Phase < timeline.TLSDestructors {
			continue
		}
		kind := kindTLS + Kind(s.Phase-timeline.TLSDestructors)
		n := len(items) - 1
		adjoins := n >= 0 && items[n].End == s.Start
		if adjoins && (kind == kindDlclose || kind == items[n].Kind || inCall(t, s.Start)) {
			items[n].End = s.End
		} else if kind != kindDlclose {
			item := Item{Start: s.Start, End: s.End, Name: b.text(s.Phase.String()), Kind: kind}
			if exit != nil && exit.Time <= s.Start {
				item.Note = b.note(b.stack(exit.Stack), Origin{})
			}
			items = append(items, item)
		}
	}
	return items
}

func inCall(t *timeline.Thread, at time.Duration) bool {
	for c := t.At(at).Call; c != nil; c = c.Parent {
		if c.Start < at {
			return true
		}
	}
	return false
}

func (b *builder) dlcloses(dlcloses []*timeline.Dlclose) []Item {
	var items []Item
	for _, d := range dlcloses {
		name, origin := "dlclose", Origin{}
		if d.Module != nil {
			name, origin = "dlclose("+d.Module.Name()+")", b.origin("Loaded", d.Module.Loaded)
		}
		var unmapped []string
		for _, m := range d.Unloaded {
			unmapped = append(unmapped, m.Name())
		}
		note := b.note(b.stack(d.Stack), origin, "Unmapped", cmp.Or(describe.List(unmapped, len(unmapped), 10), "nothing"), "Returned", never(d.Finished))
		items = append(items, Item{d.Time, max(d.Time, d.End), b.text(name), note, kindDlclose})
	}
	return items
}

func never(finished bool) string {
	if finished {
		return ""
	}
	return "never"
}

func (b *builder) calls(t *timeline.Thread, exit *timeline.Exit, last *timeline.ThreadCapture) []Item {
	// No stack is recorded for a call, but what led to it is known.
	var stack func(c *timeline.Call) Stack
	stack = func(c *timeline.Call) Stack {
		var caller Stack
		switch {
		case c.Dlclose != nil && (c.Parent == nil || c.Parent.Dlclose != c.Dlclose):
			caller = b.stack(c.Dlclose.Stack)
		case c.Parent != nil:
			caller = stack(c.Parent)
		case exit != nil && exit.Time <= c.Start:
			caller = b.stack(exit.Stack)
		}
		return b.push(caller, c.Function)
	}
	items := make([]Item, 0, len(t.Calls))
	for _, c := range t.Calls {
		look := callLook{c.Function, c.Key, c.Object, c.KeyIndex, c.Round, stack(c), c.Kind, c.Finished}
		if !c.Finished && last != nil && last.Stack != nil {
			look.stack = b.stack(last.Stack)
		}
		item := remember(&b.looks, look, func() Item { return b.describeCall(look) })
		item.Start, item.End = c.Start, max(c.Start, c.End)
		if c.Registration != nil {
			item.Note = b.withOrigin(item.Note, b.origin("Registered", c.Registration.Act))
		}
		items = append(items, item)
	}
	return items
}

// callLook is what a call shares with the same destructor's calls on other threads.
type callLook struct {
	function        *trace.Location
	key             *timeline.Key
	object          trace.Pointer
	keyIndex, round int
	stack           Stack
	kind            trace.DestructorKind
	finished        bool
}

func (b *builder) describeCall(c callLook) Item {
	kind, origin, key, object := kindELF, Origin{}, "", ""
	switch c.kind {
	case trace.KeyDestructor:
		kind, key = kindKey, "unknown"
		if c.keyIndex >= 0 {
			key = strconv.Itoa(c.keyIndex)
		}
		key += ", round " + strconv.Itoa(c.round)
	case trace.TLSDestructor:
		kind = kindTLS
	case trace.ExitHandler:
		kind = kindExit
	}
	if c.key != nil {
		origin = b.origin("Key created", c.key.Created)
	}
	if c.object != (trace.Pointer{}) {
		object = describe.Short(describe.Data(c.object))
	}
	name := b.symbol(c.function)
	if c.kind != trace.KeyDestructor && c.object.Variable != nil && c.object.Variable.Name+c.object.Variable.Maker != "" {
		name = b.text(b.Strings[name] + " on " + object)
	}
	note := b.ownNote(c.stack, origin, "Kind", describe.Kind(c.kind), "Key", key, "Argument", object, "Returned", never(c.finished))
	return Item{Name: name, Note: note, Kind: kind}
}

// maxDepth bounds the height of a lane. Only runaway recursion goes deeper.
const maxDepth = 64

// nest sorts spans into levels by what contains what. Of two equal spans the earlier in the list is the outer.
func nest(items []Item) [][]Item {
	slices.SortStableFunc(items, func(x, y Item) int { return cmp.Or(cmp.Compare(x.Start, y.Start), cmp.Compare(y.End, x.End)) })
	var levels [][]Item
	var open []Item
	for _, item := range items {
		for n := len(open) - 1; n >= 0 && open[n].End <= item.Start && (open[n].Start < item.Start || item.End > item.Start); n-- {
			open = open[:n]
		}
		depth := len(open)
		if depth == maxDepth {
			continue
		}
		if depth > 0 {
			item.End = min(item.End, open[depth-1].End)
		}
		if depth == len(levels) {
			levels = append(levels, nil)
		}
		levels[depth], open = append(levels[depth], item), append(open, item)
	}
	return levels
}
