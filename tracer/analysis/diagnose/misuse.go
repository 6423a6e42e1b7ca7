package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// The other rules infer a culprit from its code. Here both parties were seen, by --prove or by a sanitizer:
// one freed or overwrote memory, and the other then failed on it. What is left to decide is whether the
// first was tearing something down, and which class that makes it. If it was not, the bug is an
// ordinary one, and whatever the other rules would have blamed is withdrawn.

// misuse is memory that one party harmed and another then used.
type misuse struct {
	kind          trace.HarmKind
	culprit, user timeline.Act
	// shutdown is the shutdown call that the culprit was in, or nil.
	shutdown *timeline.ShutdownCall
	// data is the block or the cell, and holder a variable that points to the block.
	data, holder trace.Pointer
	size         uint64
	// made is the allocation of the block. Its Stack may be nil, and it has no thread.
	made timeline.Act
	// jumped is a function that seems to have freed the block, or nil.
	jumped    *trace.Location
	signature uint32
	// origin is how a cell bears on the crash. It is nil for a block.
	origin *trace.Origin
	// waiter is set for a user that did not crash, but waits on the block for ever.
	waiter *timeline.ThreadCapture
	// report is set where a sanitizer saw it. The culprit's time is then only that of the
	// destructor or the call around it.
	report *trace.SanitizerReport
	// survived reports that the process did not end of it.
	survived bool
	// doubted reports a judgement among what is cited.
	cited   []any
	doubted bool
}

func (m *misuse) isFree() bool {
	return m.kind == trace.HarmFreed || m.kind == trace.HarmFreedTwice || m.kind == trace.HarmUnmapped
}

// alone reports a misuse that has no earlier party.
func (m *misuse) alone() bool { return m.kind == trace.HarmNone || m.kind == trace.HarmNotAllocated }

// observedUse is a misuse that has to do with teardown. It has no class if only its user was tearing something down.
type observedUse struct {
	*misuse
	class   string
	pattern pattern
}

// observedMisuse is the rule. It picks the class itself.
func observedMisuse(p *process) []*draft {
	m := p.misuse()
	if m == nil {
		return sanitizerStop(p)
	}
	class := p.classOf(m)
	if class == "" && !p.inTeardown(m.user) {
		return []*draft{newDraft(nil).claims(p.overruling(m))}
	}
	culprit, user := leading(p.agents(m.culprit)), firstNamed(p.users(m))
	f := observedUse{m, class, p.patternOf(m, class)}
	d := newDraft(f, stableParty(m.culprit, culprit), stableParty(m.user, user)).cite(m.cited...)
	d.class = cmp.Or(class, "crash-in-teardown")
	switch {
	case m.survived:
		d.standsAs(trace.SeverityWarning)
	case class == "":
		d.claim = p.overruling(m)
	case m.doubted && m.report == nil:
		d.claim = likely
	case class == "destroyed-twice":
		d.claim = upstream
	default:
		d.claim = direct
	}
	return []*draft{d}
}

// overruling returns the claim of a misuse that teardown did not cause. That a cell was last written by
// ordinary code clears only a destructor that was blamed for that cell. Teardown may be why nobody set it again.
func (p *process) overruling(m *misuse) claim {
	if l := p.crashLink(); m.isFree() && !m.doubted || l != nil && l.used == m.data.Addr {
		return direct
	}
	return context
}

// misuse returns what was seen of the memory that the process failed on, or nil.
func (p *process) misuse() *misuse {
	if m := p.sanitizedMisuse(); m != nil {
		return m
	}
	if p.victim != nil {
		return p.crashMisuse()
	}
	// An idle thread may well wait on freed memory. It is the cause of a hang only if the process waits for it.
	for _, c := range p.captured() {
		if !c.Thread.IsMain() && !p.tearsDown(c) {
			continue
		}
		for _, waiter := range p.follow(c).threads {
			if harms := evidenceOf[*trace.Harm](p, waiter.Thread); len(harms) > 0 && blocked(waiter) {
				m := p.misuseOf(harms[0], waiter)
				m.waiter = waiter
				return m
			}
		}
	}
	return nil
}

func (p *process) misuseOf(harm *trace.Harm, user *timeline.ThreadCapture) *misuse {
	m := &misuse{
		kind: harm.Kind, user: user.Act, data: harm.Data, holder: harm.Holder, size: harm.Size,
		made: timeline.Act{Time: harm.MadeWhen, Stack: harm.Made}, jumped: harm.Jumped, signature: harm.Signature,
		cited: []any{harm, user},
	}
	m.user.Stack = harm.Use
	if !m.alone() {
		m.culprit = p.Culprit(harm)
	}
	if m.kind == trace.HarmUnmapped {
		m.doubt(judgement("nothing else was mapped there in the meantime"))
	}
	if t := m.culprit.Thread; t != nil {
		m.shutdown = cmp.Or(shutdownOnStack(m.culprit), t.ShutdownAt(m.culprit.Time))
	}
	return m
}

// shutdownOnStack returns the latest shutdown call of an act's thread if that only seemed to
// end, by a jump to another function: the act is still under the instruction that made the call.
func shutdownOnStack(a timeline.Act) *timeline.ShutdownCall {
	for _, c := range slices.Backward(a.Thread.Shutdowns) {
		if c.Time > a.Time {
			continue
		}
		all, call := locations(a.Stack), locations(c.Stack)
		i := slices.IndexFunc(all, func(l *trace.Location) bool { return len(call) > 1 && l.Addr == call[1].Addr })
		if i > 0 && all[i-1].Module == call[0].Module {
			return c
		}
		break
	}
	return nil
}

// crashMisuse picks among the harms of the victim. Where the crash may have come of several
// cells, one that teardown wrote is only the likeliest, unless the same teardown wrote them all.
func (p *process) crashMisuse() *misuse {
	origins := evidenceOf[*trace.Origin](p, p.victim.Thread)
	var all []*misuse
	for _, harm := range evidenceOf[*trace.Harm](p, p.victim.Thread) {
		m := p.misuseOf(harm, p.victim)
		if m.isFree() || m.kind == trace.HarmNotAllocated {
			return m
		}
		i := slices.IndexFunc(origins, func(o *trace.Origin) bool { return o.Cell.Addr == m.data.Addr })
		if i < 0 || !p.bearsOnCrash(m, origins[i], harm.Usable) {
			continue
		}
		m.origin = origins[i]
		switch m.origin.Kind {
		case trace.OriginTested:
			return m
		case trace.OriginNull:
			m.doubt(judgement("the null pointer was this one, and not its neighbour in an array"))
		}
		all = append(all, m)
	}
	if len(all) == 0 {
		return nil
	}
	i := slices.IndexFunc(all, func(m *misuse) bool { return p.classOf(m) != "" })
	m := all[max(i, 0)]
	differs := func(other *misuse) bool { return other.culprit.Call != m.culprit.Call || other.shutdown != m.shutdown }
	inOneTeardown := (m.culprit.Call != nil || m.shutdown != nil) && !slices.ContainsFunc(all, differs)
	switch {
	case len(origins) == 1, len(all) == len(origins) && inOneTeardown:
	case i < 0:
		return nil
	default:
		m.doubt(judgement("of the cells that the crash may have come of, it was this one"))
	}
	return m
}

func (m *misuse) doubt(j judgement) { m.cited, m.doubted = append(m.cited, j), true }

// bearsOnCrash reports whether the last write to a cell says anything of the crash.
func (p *process) bearsOnCrash(m *misuse, origin *trace.Origin, usable bool) bool {
	culprits, call := p.agents(m.culprit), m.culprit.Call
	destroys := func(addr uint64) bool {
		return call != nil && call.Object.Addr != 0 && addr-call.Object.Addr < objectSize(call, 0)
	}
	flipped := m.kind == trace.HarmCleared || m.kind == trace.HarmSet
	switch origin.Kind {
	case trace.OriginPointer:
		// Whoever stored a good pointer is not to blame for what became of
		// its target, unless that is a destructor giving its object the base class's functions.
		return !usable || destroys(m.data.Addr) || signOfName(firstOf(culprits).frame.Function) == inDestructor
	case trace.OriginNull:
		return m.kind == trace.HarmCleared && p.classOf(m) != ""
	case trace.OriginCheck:
		// A check that fails on a count holds nothing against whoever counted last,
		// nor does one on a flag that ordinary code set, for teardown to undo.
		inOtherCall, whileStopping := call != nil && call != m.user.Call, call == nil && p.inTeardown(m.culprit)
		tearsDown := inOtherCall || whileStopping || m.shutdown != nil || slices.ContainsFunc(culprits, isCleanup)
		return flipped && tearsDown && !usable && p.classOf(m) != ""
	}
	// Code may test a flag of teardown and then fail for any reason. Two cases leave no other: a cleanup
	// that meets the mark of its own first call, and a null pointer in the place of the static that set the flag.
	if destroys(origin.Instead) {
		return flipped
	}
	return flipped && origin.Instead == 0 && p.repeatsCleanup(m)
}

// pointedInto returns the evidence that the victim's bad pointer was meant for a library that
// has been unloaded, and not for something that was mapped there later: it was stored before that.
func (p *process) pointedInto(m *timeline.Module) any {
	for _, harm := range evidenceOf[*trace.Harm](p, p.victim.Thread) {
		stored := harm.Kind == trace.HarmSet || harm.Kind == trace.HarmChanged
		if stored && m.Loaded.Time <= harm.When && harm.When < m.Unloaded.Since {
			return harm
		}
	}
	return judgement("nothing else was mapped there in the meantime")
}

func stableParty(a timeline.Act, function spot) string {
	if a.Call == nil || wrapped(a.Call) {
		return function.stable()
	}
	return stableCall(a.Call)
}

// users returns the user's functions. A cleanup that meets its own mark is the user, whatever it then called to abort.
func (p *process) users(m *misuse) []spot {
	found := p.agents(m.user)
	if m.origin == nil || m.origin.Kind != trace.OriginTested || m.origin.Instead != 0 {
		return found
	}
	cleanup := firstNamed(p.agents(m.culprit)).name()
	return found[max(slices.IndexFunc(found, func(s spot) bool { return s.name() == cleanup }), 0):]
}

// leading returns the outermost cleanup among some functions, or else the first that has a name.
func leading(found []spot) spot {
	for _, s := range slices.Backward(found) {
		if isCleanup(s) {
			return s
		}
	}
	return firstNamed(found)
}

// wrapped reports an exit handler of TSan's, which stands in for each of the program's own.
func wrapped(c *timeline.Call) bool {
	return c != nil && strings.Contains(c.Function.Symbol(), "at_exit_") && system(c.Function)
}
