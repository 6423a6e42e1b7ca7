package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// keyReadInDestructor: libc clears a key's slot before it calls the destructor, which gets the
// value as its argument. A destructor that asks the key instead finds NULL, and crashes or skips its work.
func keyReadInDestructor(p *process) []*draft {
	var drafts []*draft
	seen := map[*timeline.Key]*draft{}
	for _, t := range p.Threads {
		for _, c := range t.Calls {
			if c.Key == nil {
				continue
			}
			if d, ok := seen[c.Key]; ok && c.Finished {
				if d != nil {
					d.Count++
				}
				continue
			}
			d := keyRead(p, c)
			seen[c.Key] = d
			if d != nil {
				drafts = append(drafts, d)
			}
		}
	}
	return drafts
}

// keyAccess returns what a destructor's code does with a key.
func (p *process) keyAccess(destructor *trace.Location, k *timeline.Key) trace.Access {
	var access trace.Access
	effect, _ := p.effect(destructor)
	for _, t := range effect.Touches {
		if t.Data.Addr == k.Holder.Addr {
			access |= t.Access
		}
	}
	return access
}

// failedOnOwnKey reports a crash, inside a key's destructor, on a null pointer that came from that key.
// The read may be in a callback, which no reading of the destructor reaches.
func (p *process) failedOnOwnKey(c *timeline.Call) bool {
	if !slices.Contains(p.running(), c) || p.end.Signal != sigSEGV || p.end.Fault.Addr >= firstPage {
		return false
	}
	return slices.ContainsFunc(p.operands(), func(u *trace.Use) bool { return u.Data.Addr == c.Key.Holder.Addr })
}

func keyRead(p *process, c *timeline.Call) *draft {
	access := p.keyAccess(c.Function, c.Key)
	if access&trace.AccessGetKey == 0 && !p.failedOnOwnKey(c) {
		return nil
	}
	effect, _ := p.effect(c.Function)
	d := &draft{Finding: hazard(), identity: []string{stableFunction(c.Function)}}
	d.stands = effect.Argument == 0 && c.Finished && !isMarker(c.Object)
	d.cite(c, &effect)
	d.Title, d.Count = "key destructor read its own key, which libc had already cleared", 1
	d.Summary = fmt.Sprintf("%s, the destructor of %s, calls pthread_getspecific on that same key. "+
		"libc clears the slot before the call, so on %s it got NULL.",
		placed(c.Function), key(c.Key), thread(c.Thread))
	d.add(p.registered(c), p.began(c), ran(c, "libc cleared key %d and called %s", c.Key.Index, function(c.Function)))
	d.Fix = "use the destructor's argument, and pass it on to the functions that need it."
	d.Parties = append([]string{c.Function.Symbol(), moduleOf(c.Function).Name(), routine(c.Thread)},
		dataParties(c.Key.Holder)...)
	if !slices.Contains(p.running(), c) {
		if !d.stands {
			return nil
		}
		d.Summary += " It ignores its argument, so the value was never cleaned up."
		return d
	}
	d.Summary += " " + p.died()
	// The crash is the read's doing if its result is what failed. If something else is known to have failed, it is not.
	uses := evidenceOf[*trace.Use](p, c.Thread)
	i := slices.IndexFunc(uses, func(u *trace.Use) bool { return u.Data.Addr == c.Key.Holder.Addr })
	switch {
	case i >= 0 && uses[i].Route == trace.RouteOperand:
		return p.blame(d, direct)
	case access&trace.AccessSetKey != 0:
		return nil
	case effect.Argument == 0, p.end.Signal == sigSEGV && p.end.Fault.Addr < firstPage && i >= 0:
		return p.blame(d, likely)
	case i >= 0:
		return p.blame(d, possible)
	}
	return nil
}
