package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// lastRound is PTHREAD_DESTRUCTOR_ITERATIONS, in glibc and in musl.
const lastRound = 4

// keyLoop is a key that had a value again after the last round of destructors.
type keyLoop struct {
	left leftover
	// first and last are the calls of its destructor, and setter the call that stored the value.
	first, last, setter *timeline.Call
}

// leftover is what a key holds after the last round.
type leftover uint8

const (
	newValue leftover = iota
	valueFromOther
	ownArgument
	marker
)

// keyDestructorLoop: libc calls key destructors again for as long as they leave values
// behind, but only four times. Whatever is stored in the fourth round is never cleaned up.
func keyDestructorLoop(p *process) []*draft {
	var loops tally[code]
	for _, t := range p.Threads {
		for i, c := range t.Calls {
			if c.Kind != trace.KeyDestructor || c.Round < lastRound || !c.Finished {
				continue
			}
			setter := c
			if c.Left == 0 {
				setter = p.reviver(t.Calls[i:])
			}
			if setter != nil && !loops.repeats(codeOf(c.Function)) {
				loops.add(codeOf(c.Function), p.setAgain(c, setter))
			}
		}
	}
	return loops.drafts
}

// isMarker reports a key's value that needs no cleaning up: a small number, or the address of a static.
func isMarker(value trace.Pointer) bool {
	return value.Addr < firstPage || value.Variable != nil && !value.Variable.TLS
}

// reviver returns the destructor that set the key of calls[0] again later in the last round. Only a key's
// own slot is read after its destructor, so this rests on the code, and on both having run in every round.
func (p *process) reviver(calls []*timeline.Call) *timeline.Call {
	c := calls[0]
	if c.Key == nil {
		return nil
	}
	for _, later := range calls[1:min(len(calls), 64)] {
		another := later.Key != nil && later.Key != c.Key && codeOf(later.Function) != codeOf(c.Function)
		if another && p.keyAccess(later.Function, c.Key)&trace.AccessSetKey != 0 {
			return later
		}
	}
	return nil
}

func (p *process) setAgain(c, setter *timeline.Call) *draft {
	rounds := filter(c.Thread.Calls, func(r *timeline.Call) bool {
		return r.Kind == trace.KeyDestructor && r.KeyIndex == c.KeyIndex
	})
	f := &keyLoop{first: rounds[0], last: c, setter: setter}
	d := newDraft(f, stableFunction(c.Function)).cite(c).standsAs(trace.SeverityWarning)
	effect, known := p.effect(setter.Function)
	// malloc hands out the block that was just freed, so an equal address is the same value only if nothing is freed.
	same := c.Left == c.Object.Addr && (!known || effect.Argument&trace.AccessFree == 0) &&
		!slices.ContainsFunc(rounds, func(r *timeline.Call) bool { return r.Object.Addr != c.Left })
	switch {
	case setter != c:
		f.left = valueFromOther
		d.cite(&effect)
	case c.Left < firstPage || c.Left == c.Object.Addr && isMarker(c.Object):
		f.left, d.severity = marker, trace.SeverityNote
	case same:
		f.left, d.severity = ownArgument, trace.SeverityNote
	case c.Left == c.Object.Addr:
		d.cite(&effect)
	}
	return d
}
