package bounded

// Dropping single events would leave a history that never was: a key that is deleted twice, a thread that nobody
// joined. So events are gathered into lives, each of one thing, and a life is kept or dropped whole. What remains
// is the true history of a program that did less.
//
// A life may go once it is over and no life that stays needs it. A key needs the library of its destructor and the
// thread that made it, a library needs the dlclose that unmapped it, a forked child needs all that it inherited.
// A deleted key or an unmapped library can still be used, so it is over only when another takes its place.

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

// life is the events of a process, a thread, a module, a key, an exit handler, a dlclose or a runtime's object.
type life struct {
	// start is the place of its first event in the trace.
	start int
	over  bool
	worth worth
	needs []*life
	// creator is the thread that made a thread. It is not needed, or a relay of threads could never be dropped.
	creator *life
}

func (l *life) need(other *life) {
	// Repeats come close together, and one that is missed does no harm.
	const recent = 8
	if other != nil && other != l && !slices.Contains(l.needs[max(len(l.needs)-recent, 0):], other) {
		l.needs = append(l.needs, other)
	}
}

// entry is what is known of one event.
type entry struct {
	life *life
	// outdated, unless it is 0, is the place from which the event may go even though its life stays.
	outdated int32
	// tier is what the event is worth if its life is not over.
	tier tier
}

// history is the lives in a trace.
type history struct {
	entries []entry
	lives   []*life
	// whole is the life of the events that concern no process.
	whole     *life
	root      *process
	processes map[int]*process
	all       []*process
	cited     citations
	// tail is the event before this one, if that is a trace.TailCall.
	tail *trace.TailCall
}

func newHistory(cited citations) *history {
	whole := &life{worth: worthOf(live, 0)}
	return &history{whole: whole, lives: []*life{whole}, processes: map[int]*process{}, cited: cited}
}

// now is the place of the event that is being added.
func (h *history) now() int { return len(h.entries) - 1 }

func (h *history) add(event trace.Event) {
	h.entries = append(h.entries, entry{tier: h.tierOf(event)})
	at, now := event.Where(), &h.entries[h.now()]
	p := h.processOf(event)
	if p == nil {
		now.life = h.whole
		if _, isGap := event.(*trace.Gap); isGap && at.PID == 0 {
			now.outdated = int32(h.now()) // It is merged with the others of its kind.
		}
		return
	}
	now.life = p.lifeOf(event)
	if h.cited.events[at] {
		now.life.worth = max(now.life.worth, worthOf(cited, h.now()))
	}
	// A tail call completes the stack of the event after it.
	if h.tail != nil && h.tail.At == at {
		h.entries[h.now()-1].life = now.life
	}
	h.tail, _ = event.(*trace.TailCall)
}

func (h *history) tierOf(event trace.Event) tier {
	switch e := event.(type) {
	case *trace.Begin:
		return first
	case *trace.ProcessStart, *trace.Exec:
		if h.root == nil || h.root.programs == 0 && h.processes[e.Where().PID] == h.root {
			return first
		}
		return essential
	case *trace.ProcessExit, *trace.Load, *trace.Unload, *trace.KeyCreate, *trace.KeyDelete, *trace.Register:
		return essential
	}
	return live
}

// processOf returns the process of an event, or nil.
func (h *history) processOf(event trace.Event) *process {
	pid := event.Where().PID
	p := h.processes[pid]
	start, starts := event.(*trace.ProcessStart)
	if _, isGap := event.(*trace.Gap); pid == 0 || !starts && (p != nil || isGap) {
		return p
	}
	p = h.newProcess(pid)
	if parent := h.parentOf(start); parent != nil {
		p.parent = parent
		p.need(parent.life)
		if start.Forked {
			p.need(parent.thread(start.ParentThread).life)
			parent.forks = append(parent.forks, p.life)
		}
	}
	return p
}

func (h *history) parentOf(start *trace.ProcessStart) *process {
	if start == nil || start.Parent == start.PID {
		return nil
	}
	return h.processes[start.Parent]
}

// settle gives each life the worth of the best that needs it.
func (h *history) settle() {
	for _, p := range h.all {
		for _, l := range p.parts {
			if !l.over {
				p.needs = append(p.needs, l)
			}
		}
		if !p.over || p == h.root {
			p.worth = worthOf(live, 0)
		}
	}
	slices.SortFunc(h.lives, func(a, b *life) int { return int(b.worth - a.worth) })
	var pending []*life
	for _, l := range h.lives {
		for pending = append(pending, l); len(pending) > 0; {
			next := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			for _, needed := range next.needs {
				if needed.worth < next.worth {
					needed.worth = next.worth
					pending = append(pending, needed)
				}
			}
			next.needs = nil
		}
	}
}
