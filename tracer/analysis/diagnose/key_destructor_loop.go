package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// lastRound is PTHREAD_DESTRUCTOR_ITERATIONS, in glibc and in musl.
const lastRound = 4

// keyDestructorLoop: libc calls key destructors again for as long as they leave values
// behind, but only four times. Whatever is stored in the fourth round is never cleaned up.
func keyDestructorLoop(p *process) []*draft {
	var drafts []*draft
	seen := map[code]*draft{}
	for _, t := range p.Threads {
		for i, c := range t.Calls {
			if c.Kind != trace.KeyDestructor || c.Round < lastRound || !c.Finished {
				continue
			}
			setter := c
			if c.Left == 0 {
				setter = p.reviver(t.Calls[i:])
				if setter == nil {
					continue
				}
			}
			if d := seen[codeOf(c.Function)]; d != nil {
				d.Count++
			} else {
				seen[codeOf(c.Function)] = keyLoop(p, c, setter)
				drafts = append(drafts, seen[codeOf(c.Function)])
			}
		}
	}
	return drafts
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

func keyLoop(p *process, c, setter *timeline.Call) *draft {
	name := fmt.Sprintf("pthread key %d", c.KeyIndex)
	d := &draft{Finding: hazard(), stands: true, identity: []string{stableFunction(c.Function)}}
	d.Title, d.Count = "key was set again in every round of destructors, and its value leaked", 1
	d.cite(c)
	d.Parties = []string{c.Function.Symbol(), moduleOf(c.Function).Name(), setter.Function.Symbol(), routine(c.Thread)}
	if c.Key != nil {
		name, d.Parties = key(c.Key), append(d.Parties, dataParties(c.Key.Holder)...)
	}
	rounds := slices.DeleteFunc(slices.Clone(c.Thread.Calls), func(r *timeline.Call) bool {
		return r.Kind != trace.KeyDestructor || r.KeyIndex != c.KeyIndex
	})
	d.add(p.registered(c), p.began(c), ran(rounds[0], "round %d called %s", rounds[0].Round, function(c.Function)))
	d.Fix = "keep destructors from creating the value again: mark the thread as ending, " +
		"and have the accessor honour that."
	effect, known := p.effect(c.Function)
	// malloc hands out the block that was just freed, so an equal address is the same value only if nothing is freed.
	same := c.Left == c.Object.Addr && (!known || effect.Argument&trace.AccessFree == 0) &&
		!slices.ContainsFunc(rounds, func(r *timeline.Call) bool { return r.Object.Addr != c.Left })
	switch {
	case setter == c && (c.Left < firstPage || c.Left == c.Object.Addr && isMarker(c.Object)):
		d.Severity, d.Title = trace.SeverityNote, "key destructor left a marker in its key"
		d.Summary = fmt.Sprintf("%s, the destructor of %s, stored a marker there in all %d rounds on %s. "+
			"A marker owns nothing.",
			placed(c.Function), name, lastRound, thread(c.Thread))
		d.Fix = "none is needed."
	case setter != c:
		setting, _ := p.effect(setter.Function)
		d.cite(&setting)
		d.Summary = fmt.Sprintf("%s and %s each give the other's key a new value. "+
			"libc gave up after %d rounds on %s, and the last value of %s was never destroyed.",
			placed(c.Function), placed(setter.Function), lastRound, thread(c.Thread), name)
	case same:
		d.Severity, d.Title = trace.SeverityNote, "key destructor kept its value to the end"
		d.Summary = fmt.Sprintf("%s, the destructor of %s, stored its own argument again in all %d rounds on %s. "+
			"Runtimes do this so that later destructors can still find the value.",
			placed(c.Function), name, lastRound, thread(c.Thread))
		d.Fix = "none is needed if something else frees the value."
	default:
		if c.Left == c.Object.Addr {
			d.cite(&effect)
		}
		d.Summary = fmt.Sprintf("%s, the destructor of %s, left a new value in that key each time it ran. "+
			"libc gave up after %d rounds on %s, and the last value was never destroyed.",
			placed(c.Function), name, lastRound, thread(c.Thread))
	}
	d.add(ran(setter, "round %d called %s, which set key %d once more",
		lastRound, function(setter.Function), c.KeyIndex))
	return d
}
