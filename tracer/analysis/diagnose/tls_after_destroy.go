package diagnose

import (
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// lateThreadLocal is a use of a thread_local after its destructor.
type lateThreadLocal struct{ *link }

// tlsAfterDestroy: a thread's thread_local objects are destroyed first of all, the latest first.
// Their storage stays, so other destructors, of keys, of statics and of older thread_locals, can still reach them.
func tlsAfterDestroy(p *process) []*draft {
	drafts := destroyedKeyValues(p)
	l := p.crashLink()
	if l == nil {
		l = p.accessError()
	}
	if l == nil || l.culprit.Kind != trace.TLSDestructor {
		return drafts
	}
	return append(drafts, p.blameLink(lateThreadLocal{l}, l, stableCall(l.by)))
}

// accessError links a panic of Rust's LocalKey::with, which fails for no other reason, to the likeliest thread_local.
func (p *process) accessError() *link {
	if p.victim == nil || p.thrown() == nil {
		return nil
	}
	stack := p.thrown().Stack
	refuses := func(f string) bool {
		return strings.Contains(f, "AccessError") || strings.HasSuffix(f, "panic_access_error")
	}
	if !under(stack, refuses) {
		return nil
	}
	var found *link
	for _, c := range slices.Backward(p.victim.Thread.Calls) {
		if c.Kind != trace.TLSDestructor || !c.Finished || libraryOwns(c.Object.Variable) {
			continue
		}
		// The function that destroys it and the one that wanted it have the same type argument.
		_, argument, _ := strings.Cut(strings.TrimSuffix(c.Function.Symbol(), ">"), "<")
		wanted := argument != "" && under(stack, func(f string) bool { return strings.Contains(f, "with<"+argument) })
		if found == nil || wanted {
			found = p.inferredLink(damage{culprit: c, data: c.Object}, noReason)
		}
	}
	return found
}

// deadKeyValue is a key's destructor, the user, whose value lay in the object of a thread_local destructor.
type deadKeyValue struct{ culprit, user *timeline.Call }

// destroyedKeyValues finds key destructors that were handed a destroyed thread_local, and use it without a check.
func destroyedKeyValues(p *process) []*draft {
	var pairs tally[[2]code]
	for _, t := range p.Threads {
		var gone []*timeline.Call
		for _, c := range t.Calls {
			if c.Kind == trace.TLSDestructor && c.Finished && len(gone) < 256 {
				gone = append(gone, c)
			}
			if c.Kind != trace.KeyDestructor || !c.Finished {
				continue
			}
			object := find(gone, func(g *timeline.Call) bool { return c.Object.Addr-g.Object.Addr < objectSize(g, 0) })
			if object == nil {
				continue
			}
			effect, _ := p.effect(c.Function)
			unchecked := effect.Reach > 0 && effect.Argument&trace.AccessTest == 0
			if pair := [2]code{codeOf(object.Function), codeOf(c.Function)}; unchecked && !pairs.repeats(pair) {
				d := newDraft(deadKeyValue{object, c}, stableCall(object), stableCall(c))
				pairs.add(pair, d.cite(object, c, &effect).standsAs(trace.SeverityWarning))
			}
		}
	}
	return pairs.drafts
}
