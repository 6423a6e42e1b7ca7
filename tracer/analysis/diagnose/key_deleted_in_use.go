package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// keyDeletedInUse: a key is a small number, and libc lets anyone delete any. A module that passes
// one it never made, or one that it has deleted before, takes away another module's values and destructor.
func keyDeletedInUse(p *process) []*draft {
	// A later deletion of the same number, which found nothing, shows that the owner still counted on the key.
	missed := map[int]*timeline.Key{}
	for _, k := range p.StrayDeletes {
		missed[k.Index] = k
	}
	var drafts []*draft
	earlier := map[int]*timeline.Key{}
	for _, k := range p.Keys {
		before := earlier[k.Index]
		if earlier[k.Index] = k; k.Deleted == nil || k.Created.Thread == nil {
			continue
		}
		deleter, sure := p.actor(*k.Deleted)
		maker, _ := p.actor(k.Created)
		if !sure || deleter.module() == nil || maker.module() == nil || owns(deleter.module(), k, maker) || wraps(k, maker) {
			continue
		}
		if p.gap(func(g *trace.Gap) bool {
			return g.Kind == trace.GapLost && g.Time >= k.Created.Time && g.Since <= k.Deleted.Time
		}) {
			continue
		}
		stray := missed[k.Index]
		orphan := p.orphan(k, maker)
		stillOwned := stray != nil && stray.Deleted.Time > k.Deleted.Time
		d := &draft{Finding: hazard(), stands: k.Value != 0 || stillOwned || orphan != nil, identity: []string{deleter.stable(), stableModule(maker.module())}}
		d.Title = "a module deleted another module's key"
		d.cite(k, *k.Deleted, judgement("the owner did not ask for the deletion"))
		d.Summary = fmt.Sprintf("%s deleted %s, which belongs to %s. Every thread's value for it was lost", aside(deleter.name(), deleter.module().Name(), position(deleter.frame)), key(k), maker.module().Name())
		if k.Destructor != nil {
			d.Summary += fmt.Sprintf(", and its destructor %s will not run", function(k.Destructor))
		}
		d.Summary += "."
		d.Fix = "delete a key only if this module created it, and only once. 0 is a valid key, so keep a flag beside it."
		if before != nil && before.Deleted != nil {
			if former, _ := p.actor(before.Created); former.module() == deleter.module() {
				d.add(p.did(*before.Deleted, "deleted its own key %d", k.Index))
			}
		}
		d.add(p.did(k.Created, "created key %d", k.Index), p.did(*k.Deleted, "deleted key %d", k.Index))
		if orphan != nil {
			d.add(p.started(orphan))
		}
		if k.Deleted.Call != nil && k.Deleted.Call.Dlclose != nil {
			d.add(p.closed(k.Deleted.Call.Dlclose))
		}
		d.Parties = append([]string{deleter.name(), deleter.module().Name(), maker.name()}, dataParties(k.Holder)...)
		if strength := p.missedKey(k, maker, d.stands); strength != noClaim {
			d.Summary += fmt.Sprintf(" Its owner went on to use it on %s. %s", thread(p.victim.Thread), p.died())
			p.blame(d, strength)
		} else if d.stands && p.exited() && p.failed() {
			d.claim = possible
		}
		drafts = append(drafts, d)
	}
	return drafts
}

// owns reports whether a module has a claim to a key: it made it, stores it or supplies its destructor.
func owns(m *trace.Module, k *timeline.Key, maker spot) bool {
	same := func(other *trace.Module) bool { return other != nil && other.Path == m.Path }
	return same(maker.module()) || same(moduleOf(k.Destructor)) || k.Holder.Variable != nil && same(k.Holder.Variable.Module)
}

// wraps reports a key that one module made for another, which is stored outside the maker's own variables.
// Whoever asked for it may delete it, directly or through a wrapper of its own.
func wraps(k *timeline.Key, maker spot) bool {
	if v := k.Holder.Variable; v != nil && v.Module == maker.module() {
		return false
	}
	asker := slices.IndexFunc(spots(locations(k.Created.Stack)), func(s spot) bool { return s.module() != maker.module() })
	if asker < 0 {
		return false
	}
	m := spots(locations(k.Created.Stack))[asker].module()
	return slices.ContainsFunc(spots(callersOf(k.Deleted.Stack)), func(s spot) bool { return s.module() == m }) && k.Deleted.Call == nil
}

// orphan returns another thread that lived when a key was deleted, and may have had a value for it, or nil.
func (p *process) orphan(k *timeline.Key, maker spot) *timeline.Thread {
	if p.unloaded(maker.location, k.Deleted.Time) != nil {
		return nil
	}
	const looked = 1024
	for _, t := range slices.Backward(p.Threads[max(0, len(p.Threads)-looked):]) {
		if t != k.Deleted.Thread && t.AliveAt(k.Deleted.Time) {
			return t
		}
	}
	return nil
}

// missedKey returns how well the loss of a key explains the crash.
func (p *process) missedKey(k *timeline.Key, maker spot, inUse bool) claim {
	if p.victim == nil {
		return noClaim
	}
	for _, u := range evidenceOf[*trace.Use](p, p.victim.Thread) {
		if u.Data.Addr == k.Holder.Addr {
			return direct
		}
	}
	if inUse && slices.ContainsFunc(p.failing(), func(s spot) bool { return s.module() == maker.module() }) {
		return possible
	}
	return noClaim
}
