package diagnose

import (
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// foreignKey is a key that a module deleted without having a claim to it.
type foreignKey struct {
	key            *timeline.Key
	maker, deleter spot
	// former is the deleter's own key that had the same number before, or nil.
	former *timeline.Key
	// orphan is a thread that may have had a value for it, or nil.
	orphan *timeline.Thread
}

// keyDeletedInUse: a key is a small number, and libc lets anyone delete any. A module that passes
// one it never made, or one that it has deleted before, takes away another module's values and destructor.
func keyDeletedInUse(p *process) []*draft {
	// A later deletion of the same number, which found nothing, shows that the owner still counted on the key.
	strays := map[int]*timeline.Key{}
	for _, k := range p.StrayDeletes {
		strays[k.Index] = k
	}
	var drafts []*draft
	latest := map[int]*timeline.Key{}
	for _, k := range p.Keys {
		predecessor := latest[k.Index]
		latest[k.Index] = k
		if !p.deletedByStranger(k) {
			continue
		}
		stray := strays[k.Index]
		stillOwned := stray != nil && stray.Deleted.Time > k.Deleted.Time
		drafts = append(drafts, foreignDeletion(p, k, predecessor, stillOwned))
	}
	return drafts
}

// deletedByStranger reports a key that was deleted by a module with no claim to it.
func (p *process) deletedByStranger(k *timeline.Key) bool {
	if k.Deleted == nil || k.Created.Thread == nil || p.lostBetween(k.Created.Time, k.Deleted.Time) {
		return false
	}
	deleter, sure := p.actor(*k.Deleted)
	maker, _ := p.actor(k.Created)
	if !sure || deleter.module() == nil || maker.module() == nil {
		return false
	}
	return !owns(deleter.module(), k, maker) && !madeToOrder(k, maker, deleter)
}

// owns reports whether a module has a claim to a key: it made it, stores it or supplies its destructor.
func owns(m *trace.Module, k *timeline.Key, maker spot) bool {
	same := func(other *trace.Module) bool { return other != nil && other.Path == m.Path }
	stores := k.Holder.Variable != nil && same(k.Holder.Variable.Module)
	// The maker is the program's own code. The call itself may have come from a library that reports
	// leave out, such as Boost.
	return same(maker.module()) || same(moduleOf(k.Created.Stack.Caller())) || same(moduleOf(k.Destructor)) || stores
}

// madeToOrder reports a key that one module made for another, and that is stored outside the maker's
// own variables. Whoever asked for it may delete it, directly or through a wrapper.
func madeToOrder(k *timeline.Key, maker, deleter spot) bool {
	if v := k.Holder.Variable; v != nil && v.Module == maker.module() {
		return false
	}
	creating := spots(locations(k.Created.Stack))
	i := slices.IndexFunc(creating, func(s spot) bool { return s.module() != maker.module() })
	if i < 0 {
		return false
	}
	byAsker := func(s spot) bool { return s.module() == creating[i].module() }
	return byAsker(deleter) || slices.ContainsFunc(spots(callersOf(k.Deleted.Stack)), byAsker)
}

// foreignDeletion drafts the finding. The predecessor is the key that had the same number before, or nil.
func foreignDeletion(p *process, k, predecessor *timeline.Key, stillOwned bool) *draft {
	deleter, _ := p.actor(*k.Deleted)
	maker, _ := p.actor(k.Created)
	f := foreignKey{key: k, maker: maker, deleter: deleter, orphan: p.orphan(k, maker)}
	if predecessor != nil && predecessor.Deleted != nil {
		if former, _ := p.actor(predecessor.Created); former.module() == deleter.module() {
			f.former = predecessor
		}
	}
	d := newDraft(f, deleter.stable(), stableModule(maker.module()))
	d.cite(k, *k.Deleted, judgement("the owner did not ask for the deletion"))
	if k.Value != 0 || stillOwned || f.orphan != nil {
		d.standsAs(trace.SeverityWarning)
	}
	if strength := p.missedKey(k, maker, d.stands); strength != noClaim {
		p.blame(d, strength)
	} else if d.stands && p.exited() && p.failed() {
		d.claims(possible)
	}
	return d
}

// orphan returns another thread that lived when a key was deleted, and may have had a value for it, or nil.
// A host that deletes the key of a library which it unloads is only clearing up after that library.
func (p *process) orphan(k *timeline.Key, maker spot) *timeline.Thread {
	if p.unloaded(maker.location, p.End) != nil {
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
