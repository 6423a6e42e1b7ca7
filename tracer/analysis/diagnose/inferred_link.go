package diagnose

// These links are for a crash whose data lies in nothing that a destructor is seen to harm. They
// start from the victim's side.

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// inferredLink returns a link that the victim's running destructor, if any, is the user in.
func (p *process) inferredLink(d damage, reason reason) *link {
	return &link{damage: d, by: p.victim.Call, claim: likely, reason: reason}
}

// freedMapping links a fault in unmapped memory to the nearest freed block below it.
func (p *process) freedMapping(damages []damage) *link {
	var found *link
	for _, d := range damages {
		large := d.harm == freedBlock && d.start >= firstPage && p.inFreedMapping(d.start)
		if large && (found == nil || d.start > found.start) {
			found = p.inferredLink(d, inReturnedMapping)
		}
	}
	return found
}

// inFreedMapping reports whether the fault may be in a large block that starts at an address, which free
// gives back to the kernel.
func (p *process) inFreedMapping(start uint64) bool {
	const largest, page = 64 << 20, 4096
	// malloc puts its header of two words at the start of such a mapping.
	return p.end.Signal == sigSEGV && p.end.Code == segvUnmapped && start%page <= 16 && p.end.Fault.Addr-start < largest
}

// heapCorrupt reports an abort by malloc or free, which comes whenever they notice the harm.
func (p *process) heapCorrupt() bool {
	return p.victim != nil && containsAny(p.end.Message, "free", "alloc", "corrupt", "tcache", "munmap_chunk") &&
		!strings.Contains(p.end.Message, "Assertion `")
}

// corruption links a corrupt heap to a destructor that frees what is in the object of an earlier one,
// as adding to a dead container does.
func (p *process) corruption() *link {
	const maxDestroyed = 4096
	if !p.heapCorrupt() {
		return nil
	}
	calls := p.suspects()
	calls = calls[max(0, len(calls)-maxDestroyed):]
	judged := map[code]bool{}
	for i, later := range slices.Backward(calls) {
		if later.Thread != p.victim.Thread || judged[codeOf(later.Function)] {
			continue
		}
		judged[codeOf(later.Function)] = true
		if c := p.freedInside(later, calls[:i]); c != nil {
			return &link{damage: damage{culprit: c, data: c.Object}, by: later, claim: likely}
		}
	}
	return nil
}

// freedInside returns the first of the earlier destructors in whose object a later one frees something, or nil.
func (p *process) freedInside(later *timeline.Call, earlier []*timeline.Call) *timeline.Call {
	effect, _ := p.effect(later.Function)
	for _, t := range effect.Touches {
		if t.Access&trace.AccessFree == 0 || t.Data.Variable == nil || libraryOwns(t.Data.Variable) {
			continue
		}
		for _, c := range earlier {
			own, _ := p.effect(c.Function)
			inside := c.Object.Addr >= firstPage && t.Data.Addr-c.Object.Addr < objectSize(c, own.Reach)
			if inside && codeOf(c.Function) != codeOf(later.Function) {
				return c
			}
		}
	}
	return nil
}

// dangling links a crash in a free block to the destructor that freed it, as that of a container frees the elements.
func (p *process) dangling() *link {
	for _, e := range evidenceOf[*trace.Dangling](p, p.victim.Thread) {
		for _, c := range slices.Backward(p.suspects()) {
			named := e.Function != nil && codeOf(c.Function) == codeOf(e.Function) && c.Object.Addr == e.Object
			if !named || !e.Traced && !p.underWay(c) {
				continue
			}
			l := p.inferredLink(damage{culprit: c, data: c.Object, harm: freedBlock}, remainsLeadThere)
			l.frame = e.Frame
			if !e.Traced {
				l.reason = noOtherFits
			}
			return l
		}
	}
	return nil
}

// dispatched links a crash to a destructor that calls through pointers, as one does that runs a list of cleanups or
// deletes modules. The variable that the victim failed on must be as a function that is called in
// that way would leave it.
func (p *process) dispatched() *link {
	for _, r := range evidenceOf[*trace.Release](p, p.victim.Thread) {
		// A pointer that is left set shows nothing, unless its block is free.
		gone := hasEvidence[*trace.Dangling](p, p.victim.Thread)
		if r.Null {
			gone = r.Access&trace.AccessClear != 0
		}
		if r.Handler == nil || !gone {
			continue
		}
		for _, c := range slices.Backward(p.suspects()) {
			if codeOf(c.Function) == codeOf(r.Handler) && p.underWay(c) {
				l := p.inferredLink(damage{culprit: c, data: r.Data, harm: freed}, freedThroughPointer)
				l.through = r.Function
				return l
			}
		}
	}
	return nil
}

// underWay reports that the teardown in which a destructor ran had not ended at the crash. A guess
// reaches no further back.
func (p *process) underWay(c *timeline.Call) bool {
	return c.Dlclose == nil || p.victim.Call != nil && p.victim.Call.Dlclose == c.Dlclose
}
