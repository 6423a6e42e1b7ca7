package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// ownKeyRead is a key's destructor that asks that key for its value.
type ownKeyRead struct{ *timeline.Call }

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
					d.count++
				}
				continue
			}
			seen[c.Key] = keyRead(p, c)
			drafts = append(drafts, seen[c.Key])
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
	d := newDraft(ownKeyRead{c}, stableFunction(c.Function)).cite(c, &effect)
	if leaks := effect.Argument == 0 && c.Finished && !isMarker(c.Object); leaks {
		d.standsAs(trace.SeverityWarning)
	}
	if !slices.Contains(p.running(), c) {
		if !d.stands {
			return nil
		}
		return d
	}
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
