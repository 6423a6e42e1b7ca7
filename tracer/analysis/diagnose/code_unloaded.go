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

// segvForbidden is the si_code of a SIGSEGV at an address whose mapping forbids the access.
const segvForbidden = 2

// codeUnloaded: dlclose unmaps a library whoever still needs it. A thread that is in
// its code, or a destructor, callback or vtable that points there, faults at its next use.
func codeUnloaded(p *process) []*draft {
	if len(p.unloads) == 0 {
		return nil
	}
	var drafts []*draft
	if p.victim != nil {
		if d := cmp.Or(unloadedDestructor(p), unloadedFrame(p), unloadedData(p)); d != nil {
			return []*draft{d}
		}
	}
	seen := map[code]*draft{}
	for _, c := range p.captured() {
		for _, d := range append(owedDestructors(p, c, seen), parkedThread(p, c, seen)) {
			if d != nil {
				drafts = append(drafts, d)
			}
		}
	}
	if len(drafts) == 0 {
		return danglingKeys(p)
	}
	return drafts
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
		d := p.unloading(m, stableFunction(k.Destructor))
		d.cite(k)
		d.Title, d.stands = "library was unloaded without deleting its key", true
		d.Summary = fmt.Sprintf("%s was unmapped while it was still the destructor of %s. "+
			"No thread ended with a value for that key in this run.", placed(k.Destructor), key(k))
		d.add(p.did(k.Created, "created key %d", k.Index))
		d.Fix = "delete the key in the library's destructor, or link the library with -z nodelete."
		d.Parties = slices.Insert(d.Parties, 0, k.Destructor.Symbol())
		drafts = append(drafts, d)
	}
	return drafts
}

// unloading starts a draft with the step that unloaded a library.
func (p *process) unloading(m *timeline.Module, what string) *draft {
	d := &draft{identity: []string{stableModule(m.Module), what}}
	d.Parties = []string{m.Name()}
	u := m.Unloaded
	d.cite(u)
	if u.Dlclose == nil {
		d.add(step(u.Thread, u.Time, trace.Frame{}, nil, "%s was unmapped", m.Name()))
		return d
	}
	s := p.closed(u.Dlclose)
	if u.Dlclose.Module != m {
		s.Text += ", which unmapped " + m.Name()
	}
	// The function that calls dlclose is often a wrapper, and its caller the one that decided.
	found := spots(callersOf(u.Dlclose.Stack))
	if first := firstOf(found); first.frame.Function == "" {
		found = outside(first.module(), found)
	}
	callers := slices.DeleteFunc(telling(found), func(name string) bool {
		return name == "main" || strings.Contains(s.Text, name) || strings.Contains(name, "+0x")
	})
	if len(callers) > 0 {
		s.Text += ", under " + describe.Some(callers, len(callers))
	}
	d.add(s)
	d.Parties = append(d.Parties, p.who(u.Dlclose.Act))
	return d
}

// callersOf returns the locations of a stack from the caller of a probed function up to the start of any teardown.
func callersOf(s *trace.Stack) []*trace.Location {
	all := locations(s)
	return inner(&trace.Stack{Locations: all[min(1, len(all)):]})
}

func (p *process) sinceUnload(m *timeline.Module) string {
	if p.victim.Time <= m.Unloaded.Time {
		return "as " + m.Name() + " was being unmapped"
	}
	return fmt.Sprintf("%s after %s was unmapped", describe.Duration(p.victim.Time-m.Unloaded.Time), m.Name())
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
	d := p.unloading(m, stableFunction(fn))
	d.cite(c)
	began := p.began(c)
	if c.Kind == trace.KeyDestructor {
		d.Title = "thread exited into a library that had been unloaded"
		d.Summary = fmt.Sprintf("The destructor of pthread key %d, %s, was called on %s %s. %s",
			c.KeyIndex, placed(fn), thread(c.Thread), p.sinceUnload(m), p.died())
		d.Fix = "delete the key in the library's destructor, or link the library with -z nodelete."
		began.Text += fmt.Sprintf(", holding a value for key %d", c.KeyIndex)
	} else {
		d.Title = "teardown called into a library that had been unloaded"
		d.Summary = fmt.Sprintf("%s was still registered, and was called on %s %s. %s",
			placed(fn), thread(c.Thread), p.sinceUnload(m), p.died())
		d.Fix = "register the handler from the library's own code, so that dlclose runs it, " +
			"or link the library with -z nodelete."
	}
	d.add(p.registered(c), began)
	d.Parties = slices.Insert(d.Parties, 0, fn.Symbol())
	return p.blame(d, certain)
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
	d := p.unloading(m, stableFunction(l))
	d.cite(l)
	if refilled || !called && !belongs {
		d.cite(judgement("the address was meant for the library, and not for what took its place"))
	}
	// A thread that is under the library, but fails somewhere else, may have a fault of its own.
	if !inRange(m, p.end.Fault.Addr) {
		d.cite(judgement("the crash came of the unloading"))
	}
	d.Parties = slices.Insert(d.Parties, 0, l.Symbol())
	switch {
	case l.Addr == l.Entry:
		d.Title = "thread called into a library that had been unloaded"
		d.Summary = fmt.Sprintf("%s called %s %s, through a pointer that had outlived the library. %s",
			p.caller(), placed(l), p.sinceUnload(m), p.died())
		d.Fix = "drop every callback, signal handler and object of the library before dlclose, " +
			"or link it with -z nodelete."
	case m.Unloaded.Thread == t:
		d.Title = "thread unloaded the library that it was running in"
		d.Summary = fmt.Sprintf("%s called dlclose from under %s, and returned there %s. %s",
			capital(thread(t)), placed(l), p.sinceUnload(m), p.died())
		d.Fix = "put off the dlclose until the call into the library has returned."
	default:
		d.Title = "thread was still running in a library that had been unloaded"
		d.Summary = fmt.Sprintf("%s was still in %s, and went on there %s. %s",
			capital(threadIn(t, l)), placed(l), p.sinceUnload(m), p.died())
		d.Fix = "stop and join the library's threads before dlclose, or link the library with -z nodelete."
		d.identity[1] = stableFunction(cmp.Or(t.Entry(), l))
		d.add(p.started(t))
		if by := t.DetachedBy; by != nil {
			d.add(step(by.Thread, by.Time, trace.Frame{}, nil, "%s was detached, and left running", briefly(t)))
		}
	}
	return p.blame(d, certain)
}

func inRange(m *timeline.Module, addr uint64) bool { return m.Start <= addr && addr < m.End }

func onStack(s *trace.Stack, m *trace.Module) bool {
	return slices.ContainsFunc(locations(s), func(l *trace.Location) bool { return l.Module == m })
}

// caller names the victim, by its running destructor if it has one.
func (p *process) caller() string {
	if c := p.victim.Call; c != nil {
		return fmt.Sprintf("On %s, %s", thread(c.Thread), introduce(c))
	}
	return capital(thread(p.victim.Thread))
}

// unloadedData: the victim read the library's data, as a virtual call reads a vtable.
func unloadedData(p *process) *draft {
	if p.end.Signal != sigSEGV || p.end.Code != segvUnmapped || p.end.Fault.Variable != nil {
		return nil
	}
	for _, m := range slices.Backward(p.Modules) {
		if fault := p.end.Fault.Addr; m.Unloaded != nil && inRange(m, fault) {
			d := p.unloading(m, cmp.Or(stableCall(p.victim.Call), innermost(p.victim.Stack).stable()))
			d.cite(p.end, p.pointedInto(m))
			d.Title = "thread used data of a library that had been unloaded"
			d.Summary = fmt.Sprintf("%s used the data at %s+%#x %s. A pointer into the library, "+
				"such as a string or an object's vtable, had outlived it. %s",
				p.caller(), m.Name(), fault-m.Bias, p.sinceUnload(m), p.died())
			d.Fix = "destroy every object that the library made before dlclose, or link it with -z nodelete."
			return p.blame(d, certain)
		}
	}
	return nil
}

// survived makes a draft the first occurrence of a hazard that the run got away with.
func (d *draft) survived() *draft {
	d.Severity = trace.SeverityWarning
	d.stands, d.Count = true, 1
	return d
}

// parkedThread: a thread is blocked under the library's code, and would crash if it woke.
func parkedThread(p *process, c *timeline.ThreadCapture, seen map[code]*draft) *draft {
	l, m := p.lostFrame(c)
	if l == nil || c == p.victim || p.lostBetween(m.Unloaded.Since, p.End) {
		return nil
	}
	if d := seen[codeOf(l)]; d != nil {
		d.Count++
		return nil
	}
	d := p.unloading(m, stableFunction(cmp.Or(c.Thread.Entry(), l)))
	seen[codeOf(l)] = d.survived()
	d.cite(l)
	d.Title = "thread was left inside a library that had been unloaded"
	d.Summary = fmt.Sprintf("%s was still in %s when %s was unmapped. It would have crashed on waking, "+
		"and the run ended first.", capital(threadIn(c.Thread, l)), placed(l), m.Name())
	d.add(p.started(c.Thread), atCapture(c, "still %s", doing(c)))
	d.Fix = "stop and join the library's threads before dlclose, or link the library with -z nodelete."
	d.Parties = slices.Insert(d.Parties, 0, l.Symbol(), routine(c.Thread))
	return d
}

// owedDestructors: a thread holds a value for a key of the library, and would crash if it ended.
// The thread that calls exit never runs its key destructors.
func owedDestructors(p *process, c *timeline.ThreadCapture, seen map[code]*draft) []*draft {
	if c.Thread.IsMain() || c.Thread == p.end.Thread {
		return nil
	}
	var drafts []*draft
	for _, value := range evidenceOf[*trace.KeyValue](p, c.Thread) {
		i := slices.IndexFunc(p.Keys, func(k *timeline.Key) bool { return k.Index == value.Key && k.Deleted == nil })
		if i < 0 {
			continue
		}
		k := p.Keys[i]
		m := p.unloaded(k.Destructor, c.Time)
		if d := seen[codeOf(k.Destructor)]; d != nil {
			d.Count++
		} else if m != nil {
			d := p.unloading(m, stableFunction(k.Destructor))
			seen[codeOf(k.Destructor)] = d.survived()
			d.cite(k, value)
			d.Title = "thread owes a destructor call to a library that has been unloaded"
			d.Summary = fmt.Sprintf("%s holds a value for %s, whose destructor %s was unmapped with its library. "+
				"The thread would have crashed on ending, and the run ended first.",
				capital(thread(c.Thread)), key(k), placed(k.Destructor))
			d.add(p.did(k.Created, "created key %d", k.Index))
			d.add(atCapture(c, "still alive, holding a value for key %d", k.Index))
			d.Fix = "delete the key in the library's destructor, or link the library with -z nodelete."
			d.Parties = slices.Insert(d.Parties, 0, k.Destructor.Symbol(), routine(c.Thread))
			drafts = append(drafts, d)
		}
	}
	return drafts
}
