package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// destroyedTwice: one object has two registered destructors, most often because two
// modules each define it and the loader has merged them, or it is released more often than it was created.
func destroyedTwice(p *process) []*draft {
	var pairs tally[[2]code]
	check := func(calls []*timeline.Call) {
		first := make(map[uint64]*timeline.Call, len(calls))
		for _, c := range calls {
			earlier := first[c.Object.Addr]
			first[c.Object.Addr] = c
			if earlier == nil || !sameLifetime(earlier, c) {
				continue
			}
			pair := [2]code{codeOf(earlier.Function), codeOf(c.Function)}
			if !c.Finished || !pairs.repeats(pair) {
				pairs.add(pair, secondDestruction(p, earlier, c, c.Object))
			}
		}
	}
	var shared []*timeline.Call
	for _, t := range p.Threads {
		var own []*timeline.Call
		for _, c := range t.Calls {
			switch {
			case c.Registration == nil || c.Object.Addr < firstPage || libraryOwns(c.Object.Variable):
			case c.Kind == trace.ExitHandler:
				shared = append(shared, c)
			default:
				own = append(own, c)
			}
		}
		if len(own) > 1 {
			check(own)
		}
	}
	slices.SortStableFunc(shared, func(a, b *timeline.Call) int { return cmp.Compare(a.Start, b.Start) })
	check(shared)
	drafts := pairs.drafts
	if l := p.crashLink(); l != nil && p.repeats(l) {
		d := secondDestruction(p, l.culprit, p.victim.Call, l.data).cite(l)
		d.stands = false
		drafts = append(drafts, d)
	}
	drafts = append(drafts, secondFree(p), secondShutdown(p))
	for _, o := range p.Objects {
		drafts = append(drafts, secondRelease(p, o))
	}
	return drafts
}

// sharedBlock is a block that the objects of two destructors both owned.
type sharedBlock struct{ first, second *timeline.Call }

// freedByHand is code that does a destructor's work, or calls it, before libc does.
type freedByHand struct {
	*trace.Release
	destructor *timeline.Call
}

// secondFree: libc caught a destructor freeing a block again. The first to free it was
// another static that owned the same block, or code that did the destructor's work by hand.
func secondFree(p *process) *draft {
	if p.victim == nil || p.victim.Call == nil {
		return nil
	}
	// "double free or corruption (out)" is for a pointer that never was a block.
	if !strings.Contains(p.end.Message, "double free") || strings.Contains(p.end.Message, "(out)") {
		return nil
	}
	c, l := p.victim.Call, p.crashLink()
	if l == nil {
		l = p.sameBlockOwner(c)
	}
	if l != nil && !l.guessed() {
		ownBlock := l.harm == freedBlock && l.own()
		if !ownBlock || c.Object.Addr == 0 || !p.sharesBlock(l.culprit) {
			return nil
		}
		return p.blame(newDraft(sharedBlock{l.culprit, c}, stableCall(c)).cite(l), upstream)
	}
	for _, r := range evidenceOf[*trace.Release](p, p.victim.Thread) {
		if r.Calls || r.Access&trace.AccessWrite == 0 {
			return p.blame(newDraft(freedByHand{r, c}, stableCall(c)).cite(r), linked)
		}
	}
	return nil
}

// sameBlockOwner links a destructor to an earlier one whose object began with the same pointer to the heap. An
// owner that clears its pointer before it frees the block, as libc++'s unique_ptr does, leaves no other trail.
func (p *process) sameBlockOwner(c *timeline.Call) *link {
	block := c.Held[0]
	// The objects of one class all begin with its vtable.
	if block < firstPage || slices.ContainsFunc(p.Modules, func(m *timeline.Module) bool { return inRange(m, block) }) {
		return nil
	}
	for _, earlier := range slices.Backward(p.suspects()) {
		effect, _ := p.effect(earlier.Function)
		if earlier.Held[0] == block && earlier.Object.Addr != c.Object.Addr && effect.Argument&trace.AccessFree != 0 {
			return &link{damage: damage{culprit: earlier, data: earlier.Object, harm: freedBlock}, by: c, claim: likely}
		}
	}
	return nil
}

// repeats reports a handler with no object that trips over what it, or its copy in another module, has
// freed. Such a handler may well be registered twice, so nothing less is held against it.
func (p *process) repeats(l *link) bool {
	first, second := l.culprit, p.victim.Call
	noObjects := second != nil && first.Object.Addr == 0 && second.Object.Addr == 0
	wasFreed := l.harm == freed || l.harm == freedBlock
	if !noObjects || !wasFreed {
		return false
	}
	namelessCopies := !named(first.Function) && !named(second.Function) && owner(first) != owner(second)
	return sameCode(first.Function, second.Function) || namelessCopies && strings.Contains(p.end.Message, "double free")
}

// sameCode reports one function, or the copies of one in two modules.
func sameCode(a, b *trace.Location) bool {
	if codeOf(a) == codeOf(b) {
		return true
	}
	alike := a.Symbol() == b.Symbol() || generated.MatchString(a.Symbol()) && generated.MatchString(b.Symbol())
	return moduleOf(a) != moduleOf(b) && named(a) && named(b) && alike
}

// sameLifetime reports two destructions with no new construction between them. Two
// different handlers may be given the same argument, unless two modules each think the variable their own.
func sameLifetime(first, second *timeline.Call) bool {
	a, b := first.Registration, second.Registration
	twoOwners := a.Owner != nil && b.Owner != nil && a.Owner != b.Owner && second.Object.Variable != nil
	return b.Time <= first.Start && (sameCode(first.Function, second.Function) || twoOwners)
}

func owner(c *timeline.Call) *trace.Module {
	if c.Registration != nil && c.Registration.Owner != nil {
		return c.Registration.Owner
	}
	return moduleOf(c.Function)
}

// twoDestructions is an object for which two destructors ran.
type twoDestructions struct {
	first, second *timeline.Call
	object        trace.Pointer
	// merged reports that two modules each define the object.
	merged bool
	// At most one of these is set: the process crashed in the second, or later on a corrupt heap.
	crashedInside, corrupted bool
}

func secondDestruction(p *process, first, second *timeline.Call, object trace.Pointer) *draft {
	f := &twoDestructions{first: first, second: second, object: object, merged: owner(first) != owner(second)}
	d := newDraft(f, cmp.Or(stableData(object), stableFunction(second.Function)))
	d.cite(first, second).standsAs(trace.SeverityWarning)
	// A handler that the program registers by hand may be counting references.
	byHand := signOfName(second.Function.Symbol()) != inDestructor && !generated.MatchString(second.Function.Symbol())
	if byHand && !f.merged && first.Kind == second.Kind {
		d.cite(judgement("the handler was not meant to run once for each registration")).standsAs(trace.SeverityNote)
	}
	switch l := p.crashLink(); {
	case slices.Contains(p.running(), second):
		f.crashedInside = true
		p.blame(d, certain)
	case l != nil && l.culprit.Object.Addr == object.Addr:
		p.blame(d.cite(l), upstream)
	case p.heapCorrupt():
		f.corrupted = true
		p.blame(d.cite(judgement("the second destruction is what corrupted the heap")), possible)
	}
	return d
}

// extraRelease is a runtime's object that has more releases than creations. The last was the one that ended it.
type extraRelease struct {
	object      *timeline.Object
	last, extra timeline.Use
}

func secondRelease(p *process, o *timeline.Object) *draft {
	n := len(o.Creations)
	if n == 0 || len(o.Releases) <= n {
		return nil
	}
	last, extra := o.Releases[n-1], o.Releases[n]
	releasing, release := p.releasing()
	fatal := releasing == o && release.Time >= extra.Time
	// A reference may have been taken unseen.
	unseen := p.gap(func(g *trace.Gap) bool {
		return g.Kind == trace.GapLost || g.Kind == trace.GapLate || g.Kind == trace.GapLibrary && g.Module == o.Module
	})
	if unseen && !fatal {
		return nil
	}
	d := newDraft(extraRelease{o, last, extra}, o.Runtime, o.Type, stablePlace(extra.Call, innermost(extra.Stack)))
	d.cite(last, extra).standsAs(trace.SeverityWarning)
	d.count = len(o.Releases) - n
	if unseen {
		d.cite(judgement("no reference was taken in the gap"))
	}
	if fatal {
		p.blame(d, certain)
	}
	return d
}

// client returns the function outside a runtime and its header's wrappers that called its API.
func (p *process) client(o *timeline.Object, a timeline.Act) spot {
	inRuntime := func(s spot) bool { return s.module() == o.Module && library(o.Module) != "" }
	unwrapped := func(s spot) bool { return !strings.HasPrefix(s.frame.Function, "Ort::") }
	found := slices.DeleteFunc(spots(inner(a.Stack)), inRuntime)
	if i := slices.IndexFunc(found, unwrapped); i >= 0 {
		return found[i]
	}
	if a.Call != nil {
		return startOf(a.Call.Function)
	}
	if len(found) > 0 {
		return found[len(found)-1]
	}
	return spot{}
}
