package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const tlsFix = "keep the state in one place: in the key's value, " +
	"or in a thread_local that is first used before its users."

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
	d, user := l.draft(), l.by
	d.Title = "thread used a thread_local after its destructor had run"
	subject := capital(thread(p.victim.Thread))
	if user != nil {
		subject = fmt.Sprintf("On %s, %s", thread(p.victim.Thread), introduce(user))
		d.add(ran(user, "%s began", destructor(user)))
	}
	d.Summary = fmt.Sprintf("%s used %s%s after %s.%s%s %s",
		subject, strings.Replace(l.what(), variable(l.subject()), local(l.subject()), 1), p.user(l),
		l.deed(), l.because(), whyFirst(l.culprit, user), p.diedOf(l))
	d.add(p.registered(l.culprit), p.began(l.culprit))
	d.Fix = tlsFix
	if user != nil && user.Kind == trace.TLSDestructor {
		d.Fix = fmt.Sprintf("use %s before its user is built, so that it is destroyed afterwards, "+
			"or check that it is alive.", variable(l.subject()))
	} else if user != nil && user.Kind != trace.KeyDestructor {
		d.Fix = "do not use a thread_local from a static's destructor, or give it a type that needs no destructor."
	}
	d.identity = append(d.identity, stableCall(user))
	return append(drafts, p.blame(d, l.claim))
}

// accessError links a panic of Rust's LocalKey::with, which fails for no other reason, to the likeliest thread_local.
func (p *process) accessError() *link {
	if p.victim == nil || p.thrown() == nil {
		return nil
	}
	stack := p.thrown().Stack
	if !under(stack, func(f string) bool {
		return strings.Contains(f, "AccessError") || strings.HasSuffix(f, "panic_access_error")
	}) {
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
			found = p.inferredLink(damage{culprit: c, data: c.Object}, "")
		}
	}
	return found
}

// destroyedKeyValues finds key destructors that were handed a destroyed thread_local, and use it without a check.
func destroyedKeyValues(p *process) []*draft {
	var drafts []*draft
	seen := map[[2]code]*draft{}
	for _, t := range p.Threads {
		var gone []*timeline.Call
		for _, c := range t.Calls {
			if c.Kind == trace.TLSDestructor && c.Finished && len(gone) < 256 {
				gone = append(gone, c)
			}
			if c.Kind != trace.KeyDestructor || !c.Finished {
				continue
			}
			i := slices.IndexFunc(gone, func(g *timeline.Call) bool {
				return c.Object.Addr-g.Object.Addr < objectSize(g, 0)
			})
			if i < 0 {
				continue
			}
			effect, _ := p.effect(c.Function)
			if effect.Reach == 0 || effect.Argument&trace.AccessTest != 0 {
				continue
			}
			object := gone[i]
			pair := [2]code{codeOf(object.Function), codeOf(c.Function)}
			if d := seen[pair]; d != nil {
				d.Count++
				continue
			}
			d := &draft{Finding: hazard(), stands: true, identity: []string{stableCall(object), stableCall(c)}}
			d.cite(object, c, &effect)
			d.Title, d.Count, d.Fix = "key destructor was handed a thread_local that had been destroyed", 1, tlsFix
			d.Summary = fmt.Sprintf("On %s, %s was called with a pointer into %s, which %s had already destroyed. "+
				"Its code uses that pointer without a check.%s",
				thread(t), introduce(c), local(object.Object), destroyer(object), whyFirst(object, c))
			d.add(p.began(object), ran(object, "%s ran", destructor(object)),
				ran(c, "%s was called with its address", function(c.Function)))
			d.Parties = append(append(callParties(object), callParties(c)...), routine(t))
			seen[pair], drafts = d, append(drafts, d)
		}
	}
	return drafts
}
