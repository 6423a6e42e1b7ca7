package diagnose

import (
	"cmp"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// segvForbidden is the si_code of a SIGSEGV at an address whose mapping forbids the access.
const segvForbidden = 2

// unloadedUse is a need for a library that dlclose had unmapped.
type unloadedUse struct {
	need    need
	library *timeline.Module
	// code is the function that was gone. It is nil for data.
	code *trace.Location
	// user is the thread that needed it, and key the key that it is the destructor of. Either may be nil.
	user *timeline.ThreadCapture
	key  *timeline.Key
}

// need is how an unloaded library was still needed.
type need uint8

const (
	calledAsKeyDestructor need = iota
	calledAsHandler
	calledThroughPointer
	returnedFromOwnDlclose
	stillRunning
	dataRead
	// A run survives the rest.
	parkedInside
	destructorOwed
	keyLeftBehind
)

// draft cites the unloading. The stable name tells the use from others of the same library.
func (f unloadedUse) draft(stable string) *draft {
	return newDraft(f, stableModule(f.library.Module), stable).cite(f.library.Unloaded)
}

// codeUnloaded: dlclose unmaps a library whoever still needs it. A thread that is in
// its code, or a destructor, callback or vtable that points there, faults at its next use.
func codeUnloaded(p *process) []*draft {
	if len(p.unloads) == 0 {
		return nil
	}
	if p.victim != nil {
		if d := cmp.Or(unloadedDestructor(p), unloadedFrame(p), unloadedData(p)); d != nil {
			return []*draft{d}
		}
	}
	var hazards tally[code]
	for _, c := range p.captured() {
		owedDestructors(p, c, &hazards)
		parkedThread(p, c, &hazards)
	}
	if len(hazards.drafts) == 0 {
		return danglingKeys(p)
	}
	return hazards.drafts
}

// danglingKeys notes the keys whose destructor is gone, for which no thread that may yet end had a value.
func danglingKeys(p *process) []*draft {
	var drafts []*draft
	noted := map[timeline.Place]bool{}
	for _, k := range p.Keys {
		m := p.unloaded(k.Destructor, p.End)
		neverDeleted := k.Deleted == nil && p.exited() && !p.blind(k.Created.Time)
		if m == nil || !neverDeleted || noted[timeline.PlaceInAnyBuild(k.Destructor)] {
			continue
		}
		noted[timeline.PlaceInAnyBuild(k.Destructor)] = true
		f := unloadedUse{need: keyLeftBehind, library: m, code: k.Destructor, key: k}
		drafts = append(drafts, f.draft(stableFunction(k.Destructor)).cite(k).standsAs(trace.SeverityNote))
	}
	return drafts
}

// callersOf returns the locations of a stack from the caller of a probed function up to the start of any teardown.
func callersOf(s *trace.Stack) []*trace.Location {
	return inner(&trace.Stack{Locations: from(locations(s), 1)})
}

// unloadedDestructor: libc called a destructor whose library is gone. Another may have been mapped in its place.
func unloadedDestructor(p *process) *draft {
	c := p.victim.Call
	if c == nil {
		return nil
	}
	fn := c.Function
	if c.Key != nil && c.Key.Destructor != nil {
		fn = c.Key.Destructor
	} else if c.Registration != nil {
		fn = c.Registration.Function
	}
	m := p.unloaded(fn, p.victim.Time)
	if m == nil {
		return nil
	}
	f := unloadedUse{need: calledAsHandler, library: m, code: fn, user: p.victim}
	if c.Kind == trace.KeyDestructor {
		f.need = calledAsKeyDestructor
	}
	return p.blame(f.draft(stableFunction(fn)).cite(c), certain)
}

// lostFrame returns the innermost location of a thread that is in an unloaded library, with that library.
func (p *process) lostFrame(c *timeline.ThreadCapture) (*trace.Location, *timeline.Module) {
	for i, l := range locations(c.Stack) {
		// A frame that was found by scanning may be stale, unless it is where libc is about to return.
		if m := p.unloaded(l, c.Time); m != nil && (!l.Guessed || i <= 2 || moduleOf(c.Thread.Routine) == l.Module) {
			return l, m
		}
	}
	return nil, nil
}

// unloadedFrame: the victim ran in the library, returned into it or called it.
func unloadedFrame(p *process) *draft {
	t := p.victim.Thread
	l, m := p.lostFrame(p.victim)
	if l == nil {
		return nil
	}
	// The hole that a library leaves is soon filled, with a thread's stack or a large block, and may be emptied again.
	// So a jump into it is a stale one only if something besides the address ties the thread to the library.
	const page = 4096
	called := l.Addr == l.Entry && l.Addr%page != 0
	belongs := moduleOf(t.Entry()) == l.Module || m.Unloaded.Thread == t && onStack(m.Unloaded.Stack, l.Module)
	refilled := p.end.Fault.Addr == l.Addr && p.end.Code == segvForbidden
	if refilled && !called && !belongs {
		return nil
	}
	f, culprit := unloadedUse{library: m, code: l, user: p.victim}, l
	switch {
	case l.Addr == l.Entry:
		f.need = calledThroughPointer
	case m.Unloaded.Thread == t:
		f.need = returnedFromOwnDlclose
	default:
		f.need, culprit = stillRunning, cmp.Or(t.Entry(), l)
	}
	d := f.draft(stableFunction(culprit)).cite(l)
	if refilled || !called && !belongs {
		d.cite(judgement("the address was meant for the library, and not for what took its place"))
	}
	// A thread that is under the library, but fails somewhere else, may have a fault of its own.
	if !inRange(m, p.end.Fault.Addr) {
		d.cite(judgement("the crash came of the unloading"))
	}
	return p.blame(d, certain)
}

func inRange(m *timeline.Module, addr uint64) bool { return m.Start <= addr && addr < m.End }

func onStack(s *trace.Stack, m *trace.Module) bool {
	return slices.ContainsFunc(locations(s), func(l *trace.Location) bool { return l.Module == m })
}

// unloadedData: the victim read the library's data, as a virtual call reads a vtable.
func unloadedData(p *process) *draft {
	if p.end.Signal != sigSEGV || p.end.Code != segvUnmapped || p.end.Fault.Variable != nil {
		return nil
	}
	for _, m := range slices.Backward(p.Modules) {
		if m.Unloaded != nil && inRange(m, p.end.Fault.Addr) {
			f := unloadedUse{need: dataRead, library: m, user: p.victim}
			d := f.draft(stablePlace(p.victim.Call, innermost(p.victim.Stack)))
			return p.blame(d.cite(p.end, p.pointedInto(m)), certain)
		}
	}
	return nil
}

// parkedThread: a thread is blocked under the library's code, and would crash if it woke.
func parkedThread(p *process, c *timeline.ThreadCapture, hazards *tally[code]) {
	l, m := p.lostFrame(c)
	if l == nil || c == p.victim || p.lostBetween(m.Unloaded.Since, p.End) {
		return
	}
	if !hazards.repeats(codeOf(l)) {
		f := unloadedUse{need: parkedInside, library: m, code: l, user: c}
		hazards.add(codeOf(l), f.draft(stableFunction(cmp.Or(c.Thread.Entry(), l))).cite(l).standsAs(trace.SeverityWarning))
	}
}

// owedDestructors: a thread holds a value for a key of the library, and would crash if it ended.
// The thread that calls exit never runs its key destructors.
func owedDestructors(p *process, c *timeline.ThreadCapture, hazards *tally[code]) {
	if c.Thread.IsMain() || c.Thread == p.end.Thread {
		return
	}
	for _, value := range evidenceOf[*trace.KeyValue](p, c.Thread) {
		k := find(p.Keys, func(k *timeline.Key) bool { return k.Index == value.Key && k.Deleted == nil })
		if k == nil || hazards.repeats(codeOf(k.Destructor)) {
			continue
		}
		if m := p.unloaded(k.Destructor, c.Time); m != nil {
			f := unloadedUse{need: destructorOwed, library: m, code: k.Destructor, user: c, key: k}
			d := f.draft(stableFunction(k.Destructor)).cite(k, value)
			hazards.add(codeOf(k.Destructor), d.standsAs(trace.SeverityWarning))
		}
	}
}
