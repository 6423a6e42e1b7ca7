package timeline

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/ortrace/ortrace/tracer/trace"
)

func (t *Thread) foldable() bool { return t.Fate == Finished && !t.IsMain() && !t.spared }

type groupKey struct {
	// stack is a hash of the creating stack's code.
	stack         uint64
	routine, body Place
}

var stackSeed = maphash.MakeSeed()

func (t *Thread) groupKey() groupKey {
	var stack maphash.Hash
	stack.SetSeed(stackSeed)
	if t.Created.Stack != nil {
		for _, l := range t.Created.Stack.Locations {
			maphash.WriteComparable(&stack, PlaceOf(l))
		}
	}
	return groupKey{stack.Sum64(), PlaceOf(t.Routine), PlaceOf(t.Body)}
}

type totalKey struct {
	kind     trace.DestructorKind
	function Place
}

// foldThreads folds the n threads that finished first.
func (b *Builder) foldThreads(n int) {
	var threads []*Thread
	for _, p := range b.tl.Processes {
		for _, t := range p.Threads {
			if t.foldable() {
				threads = append(threads, t)
			}
		}
	}
	slices.SortStableFunc(threads, func(a, b *Thread) int { return cmp.Compare(a.End, b.End) })
	for _, t := range threads[:n] {
		t.Process.fold(t)
	}
	folded := func(t *Thread) bool { return t != nil && t.Group != nil }
	for _, p := range b.tl.Processes {
		p.Threads = slices.DeleteFunc(p.Threads, folded)
		for _, o := range p.Objects {
			o.Threads = slices.DeleteFunc(o.Threads, folded)
		}
		for _, t := range p.Threads {
			joins := len(t.Joins)
			if t.Joins = slices.DeleteFunc(t.Joins, func(j *Join) bool { return folded(j.Target) }); len(t.Joins) < joins {
				// The spans that waited for those threads would keep them in memory.
				t.merge(b.tl.End/4096, threads[n-1].End, func(s *Span) bool { return s.Join != nil && folded(s.Join.Target) })
			}
		}
	}
}

func (p *Process) fold(t *Thread) {
	key := t.groupKey()
	g := p.groups[key]
	if g == nil {
		g = &Group{Stack: t.Created.Stack, Routine: t.Routine, Body: t.Body, totals: map[totalKey]*CallTotal{}}
		if p.groups == nil {
			p.groups = map[groupKey]*Group{}
		}
		p.groups[key] = g
	}
	if t.eventful && g.spared < maxSpared {
		g.spared++
		t.spared = true
		return
	}
	g.Count++
	if g.Count == 1 {
		p.Groups, g.Start = append(p.Groups, g), t.Start
		if t.Named {
			g.Name = t.Name
		}
	}
	g.Start, g.End = min(g.Start, t.Start), max(g.End, t.End)
	for _, c := range t.Calls {
		g.total(c).Count++
	}
	for piece := range t.Pieces() {
		if piece.Call == nil {
			g.Times[piece.Phase].Add(piece.Times())
		} else {
			g.total(piece.Call).Times[piece.Phase].Add(piece.Times())
		}
	}
	if t.Unjoined() {
		g.Unjoined++
	} else {
		p.forget(t)
	}
	t.Group, t.Phases, t.States, t.Calls, t.Registrations, t.Joins, t.Attachments = g, nil, nil, nil, nil, nil, nil
	t.Samples = nil
	// Threads that create or join one another would otherwise form a chain that is never freed.
	t.Created.Thread, t.Created.Call, t.DetachedBy, t.Cancelled, t.Quit = nil, nil, nil, nil, nil
	if t.Joined != nil {
		t.Joined = &foldedJoin
	}
}

// foldedJoin marks a folded thread as joined.
var foldedJoin = Join{Finished: true}

func (g *Group) total(c *Call) *CallTotal {
	if len(g.Calls) <= 8 { // A search is quicker than a hash.
		for _, total := range g.Calls {
			if total.Kind == c.Kind && total.Function == c.Function {
				return total
			}
		}
	}
	key := totalKey{c.Kind, PlaceOf(c.Function)}
	total := g.totals[key]
	if total == nil {
		total = &CallTotal{Kind: c.Kind, Function: c.Function}
		g.totals[key], g.Calls = total, append(g.Calls, total)
	}
	return total
}
