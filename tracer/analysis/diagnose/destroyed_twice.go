package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/describe"
	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// destroyedTwice: one object has two registered destructors, most often because two
// modules each define it and the loader has merged them, or it is released more often than it was created.
func destroyedTwice(p *process) []*draft {
	var drafts []*draft
	seen := map[[2]code]*draft{}
	check := func(calls []*timeline.Call) {
		first := make(map[uint64]*timeline.Call, len(calls))
		for _, c := range calls {
			earlier := first[c.Object.Addr]
			first[c.Object.Addr] = c
			if earlier == nil || !sameLifetime(earlier, c) {
				continue
			}
			pair := [2]code{codeOf(earlier.Function), codeOf(c.Function)}
			if d := seen[pair]; d != nil && c.Finished {
				d.Count++
			} else {
				seen[pair] = secondDestruction(p, earlier, c, c.Object)
				drafts = append(drafts, seen[pair])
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
	if l := p.crashLink(); l != nil && p.repeats(l) {
		d := secondDestruction(p, l.culprit, p.victim.Call, l.data)
		d.cite(l)
		d.stands = false
		drafts = append(drafts, d)
	}
	if d := secondFree(p); d != nil {
		drafts = append(drafts, d)
	}
	if d := secondShutdown(p); d != nil {
		drafts = append(drafts, d)
	}
	for _, o := range p.Objects {
		if d := secondRelease(p, o); d != nil {
			drafts = append(drafts, d)
		}
	}
	return drafts
}

// secondFree: libc caught a destructor freeing a block again. The first to free it was
// another static that owned the same block, or code that did the destructor's work by hand.
func secondFree(p *process) *draft {
	// "double free or corruption (out)" is for a pointer that never was a block.
	if p.victim == nil || p.victim.Call == nil || !strings.Contains(p.end.Message, "double free") || strings.Contains(p.end.Message, "(out)") {
		return nil
	}
	c, l := p.victim.Call, p.crashLink()
	d := &draft{identity: []string{stableCall(c)}}
	d.Title = "one object was destroyed twice"
	d.add(p.registered(c), p.began(c), ran(c, "%s began", destructor(c)))
	if l == nil {
		l = p.sameBlockOwner(c)
	}
	if l != nil && !l.guessed {
		ownBlock := l.harm == freedBlock && l.own()
		if !ownBlock || c.Object.Addr == 0 || !p.sharesBlock(l.culprit) {
			return nil
		}
		d.Summary = fmt.Sprintf("%s and %s both owned the block at %#x, and the destructor of each freed it. %s", declared(l.culprit.Object), declared(c.Object), c.Held[0], p.died())
		d.cite(l)
		d.add(ran(l.culprit, "%s freed the block", destructor(l.culprit)))
		d.Fix, d.Parties = "give the block one owner, or share it with std::shared_ptr.", callParties(l.culprit)
		return p.blame(d, upstream)
	}
	for _, r := range evidenceOf[*trace.Release](p, p.victim.Thread) {
		switch {
		case r.Calls:
			d.Summary = fmt.Sprintf("%s freed memory that was already free. %s also calls it by hand, so this was most likely its second run.", capital(introduce(c)), placed(r.Function))
		case r.Access&trace.AccessWrite == 0:
			d.Summary = fmt.Sprintf("%s freed memory of %s that was already free. %s frees it too and leaves the pointer set, so that most likely came first.",
				capital(introduce(c)), variable(r.Data), placed(r.Function))
		default:
			continue
		}
		d.cite(r)
		d.Summary += " " + p.died()
		d.Fix, d.Parties = "leave the cleanup to exit, or clear each pointer as it is freed.", append(dataParties(r.Data), r.Function.Symbol())
		return p.blame(d, linked)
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
	return sameCode(first.Function, second.Function) ||
		!named(first.Function) && !named(second.Function) && owner(first) != owner(second) && strings.Contains(p.end.Message, "double free")
}

// sameCode reports one function, or the copies of one in two modules.
func sameCode(a, b *trace.Location) bool {
	if codeOf(a) == codeOf(b) {
		return true
	}
	return moduleOf(a) != moduleOf(b) && named(a) && named(b) && (a.Symbol() == b.Symbol() || generated.MatchString(a.Symbol()) && generated.MatchString(b.Symbol()))
}

// sameLifetime reports two destructions with no new construction between them. Two
// different handlers may be given the same argument, unless two modules each think the variable their own.
func sameLifetime(first, second *timeline.Call) bool {
	a, b := first.Registration, second.Registration
	return b.Time <= first.Start && (sameCode(first.Function, second.Function) || a.Owner != nil && b.Owner != nil && a.Owner != b.Owner && second.Object.Variable != nil)
}

func owner(c *timeline.Call) *trace.Module {
	if c.Registration != nil && c.Registration.Owner != nil {
		return c.Registration.Owner
	}
	return moduleOf(c.Function)
}

func secondDestruction(p *process, first, second *timeline.Call, object trace.Pointer) *draft {
	d := &draft{Finding: hazard(), stands: true, identity: []string{cmp.Or(stableData(object), stableFunction(second.Function))}}
	d.Title, d.Count = "one object was destroyed twice", 1
	d.cite(first, second)
	name := variable(object)
	if object.Variable != nil {
		name = aside(local(object), typeOf(object.Variable))
	}
	if a, b := owner(first), owner(second); a != b {
		d.Summary = fmt.Sprintf("%s and %s each define %s. The loader merged the two into one object, and each module built it and registered its destructor.", b.Name(), a.Name(), name)
		d.Fix = "define it in one library that both link against, or hide the copies with -fvisibility=hidden."
	} else if first.Kind != second.Kind {
		d.Summary = fmt.Sprintf("%s is both an exit handler and an ELF destructor, so it ran twice on %s.", placed(second.Function), name)
		d.Fix = "run the cleanup in one of the two ways, or make it safe to repeat."
	} else {
		d.Summary = fmt.Sprintf("%s was registered twice for %s, which was not built again between the two calls.", placed(second.Function), name)
		d.Fix = "register the cleanup once, or make it safe to repeat."
		// A handler that the program registers by hand may be counting references.
		if name := second.Function.Symbol(); signOfName(name) != inDestructor && !generated.MatchString(name) {
			d.Severity = trace.SeverityNote
			d.cite(judgement("the handler was not meant to run once for each registration"))
		}
	}
	if second.Kind == trace.TLSDestructor {
		d.Summary += fmt.Sprintf(" Both ran on %s.", thread(second.Thread))
	}
	for i, c := range []*timeline.Call{first, second} {
		if c.Registration != nil {
			d.add(p.registering(c, "registered %s", function(c.Function)))
		}
		s := ran(c, "%s destroyed %s%s", function(c.Function), variable(object), []string{"", " again"}[i])
		if owner(first) != owner(second) {
			s.Text += ", as registered by " + owner(c).Name()
		}
		d.add(s)
	}
	if first.Dlclose != nil {
		d.add(p.closed(first.Dlclose))
	}
	d.Parties = append(dataParties(object), second.Function.Symbol(), owner(first).Name(), owner(second).Name())
	switch l := p.crashLink(); {
	case slices.Contains(p.running(), second):
		d.Summary += " " + strings.Replace(p.died(), "there", "in the second destruction", 1)
		p.blame(d, certain)
	case l != nil && l.culprit.Object.Addr == object.Addr:
		d.cite(l)
		p.blame(d, upstream)
	case p.heapCorrupt():
		d.Summary += " The heap was later found corrupt."
		d.cite(judgement("the second destruction is what corrupted the heap"))
		p.blame(d, possible)
	}
	return d
}

// secondRelease: a runtime's object has more releases than creations.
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
	again := p.who(extra.Act)
	if extra.Call != nil {
		again = introduce(extra.Call)
	}
	d := &draft{Finding: hazard(), stands: true, identity: []string{o.Runtime, o.Type, cmp.Or(stableCall(extra.Call), innermost(extra.Stack).stable())}}
	d.Title, d.Count = fmt.Sprintf("one %s was released twice", o.Type), len(o.Releases)-n
	d.cite(last, extra)
	if unseen {
		d.cite(judgement("no reference was taken in the gap"))
	}
	d.Summary = fmt.Sprintf("%s called %s on the %s %s that %s had already released. It had %s and %s.", capital(again), extra.API,
		o.Runtime, o.Type, p.client(o, last.Act).name(), describe.Count(n, "creation"), describe.Count(len(o.Releases), "release"))
	d.add(p.called(o, o.Creations[n-1], ""), p.called(o, last, ""), p.called(o, extra, " again"))
	d.Fix = "give the handle one owner: after releasing it by hand, take it out of the wrapper that would release it too."
	d.Parties = []string{p.client(o, extra.Act).name(), extra.API, p.client(o, last.Act).name(), o.Module.Name()}
	if fatal {
		d.Summary += " " + p.died()
		p.blame(d, certain)
	}
	return d
}

// client returns the function outside a runtime and its header's wrappers that called its API.
func (p *process) client(o *timeline.Object, a timeline.Act) spot {
	found := slices.DeleteFunc(spots(inner(a.Stack)), func(s spot) bool { return s.module() == o.Module && library(o.Module) != "" })
	if i := slices.IndexFunc(found, func(s spot) bool { return !strings.HasPrefix(s.frame.Function, "Ort::") }); i >= 0 {
		return found[i]
	}
	if a.Call != nil {
		return spot{a.Call.Function, source(a.Call.Function)}
	}
	if len(found) > 0 {
		return found[len(found)-1]
	}
	return spot{}
}

// called is the step of a call to a runtime's API.
func (p *process) called(o *timeline.Object, use timeline.Use, suffix string) trace.Step {
	who := p.client(o, use.Act)
	name := cmp.Or(who.name(), "the program")
	if generated.MatchString(name) {
		name = "a static initialiser"
	}
	return step(use.Thread, use.Since, who.frame, use.Stack, "%s called %s%s", name, use.API, suffix)
}
