package diagnose

import (
	"fmt"
	"slices"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

const (
	// leakyLoads is the number of loads of a library that must each leave a key behind.
	leakyLoads = 3
	// manyKeys is more than any wrapper makes for a program's variables, out of the 1,024 of glibc.
	manyKeys = 48
	// lostKeys is the number that one variable must have held in turn, after which nothing can delete the earlier ones.
	lostKeys = 8
)

// keyLeak: a process has only so many keys, and neither dlclose nor a thread's end gives
// one back. Code that makes a key for each load, object or thread uses them up.
func keyLeak(p *process) []*draft {
	var drafts []*draft
	for i, keys := range p.liveKeysBySite() {
		loads, overwritten, onHeap := map[*trace.Module]bool{}, 0, 0
		for _, k := range keys {
			// A key in a variable of its own is one of a fixed number, however large.
			if k.Holder.Variable == nil || k.Holder.Variable.TLS {
				onHeap++
			} else if k.Holder.Addr == keys[0].Holder.Addr {
				overwritten++
			}
			if m := p.leftBy(k); m != nil {
				loads[m.Module] = true
			}
		}
		exhausted := i == 0 && len(p.FailedKeys) > 0 && len(keys) >= 2*lostKeys
		piled := onHeap >= manyKeys && p.exited() || overwritten >= lostKeys
		if !exhausted && (p.blind(keys[0].Created.Time) || len(loads) < leakyLoads && !piled) {
			continue
		}
		d := leakedKeys(p, keys, len(loads), exhausted)
		if !exhausted && len(loads) < leakyLoads {
			d.cite(judgement("the keys are no longer in use"))
		}
		drafts = append(drafts, d)
	}
	return drafts
}

// liveKeysBySite groups the keys that the process made and never deleted by the code that made
// them, the largest group first.
func (p *process) liveKeysBySite() [][]*timeline.Key {
	var sites [][]*timeline.Key
	index := map[timeline.Place]int{}
	for _, k := range p.Keys {
		who, _ := p.actor(k.Created)
		madeHere := k.Created.Thread != nil && k.Created.Thread.Process == p.Process
		if k.Deleted != nil || who.location == nil || !madeHere {
			continue
		}
		place := timeline.PlaceInAnyBuild(who.location)
		if _, ok := index[place]; !ok {
			index[place] = len(sites)
			sites = append(sites, nil)
		}
		sites[index[place]] = append(sites[index[place]], k)
	}
	slices.SortStableFunc(sites, func(a, b []*timeline.Key) int { return len(b) - len(a) })
	return sites
}

// leftBy returns the unloaded library that made a key or stored it, or nil.
func (p *process) leftBy(k *timeline.Key) *timeline.Module {
	who, _ := p.actor(k.Created)
	if m := p.unloads[who.module()]; m != nil || k.Holder.Variable == nil {
		return m
	}
	return p.unloads[k.Holder.Variable.Module]
}

func leakedKeys(p *process, keys []*timeline.Key, loads int, exhausted bool) *draft {
	first, last := keys[0], keys[len(keys)-1]
	// Where the site is a wrapper, its first callers may be innocent.
	who, _ := p.actor(last.Created)
	d := &draft{Finding: hazard(), stands: true, identity: []string{who.stable()}}
	d.Title = "pthread keys pile up"
	d.cite(first, last)
	d.Summary = fmt.Sprintf("%s created %d keys that were never deleted", creator(who, last.Created.Stack), len(keys))
	d.Fix = "create one key for all its users, or delete each key with its owner."
	if loads >= leakyLoads {
		d.Summary += fmt.Sprintf(", over %d loads of its library", loads)
		d.Fix = "delete the key in the library's destructor, or link the library with -z nodelete."
	}
	d.Summary += "."
	d.add(p.did(first.Created, "created the first, %s", key(first)))
	for _, k := range keys {
		if m := p.leftBy(k); m != nil && m.Unloaded.Dlclose != nil {
			s := p.closed(m.Unloaded.Dlclose)
			s.Text += fmt.Sprintf(", which left key %d behind", k.Index)
			d.add(s)
			break
		}
	}
	d.add(p.did(last.Created, "created the last, %s", key(last)))
	d.Parties = append([]string{who.name(), who.module().Name()}, dataParties(last.Holder)...)
	if exhausted {
		d.Title = "pthread keys ran out"
		p.ranOut(d, p.FailedKeys[len(p.FailedKeys)-1], "pthread_key_create")
	}
	return d
}

// ranOut adds a failed creation to a draft, and blames it if the process then failed.
func (p *process) ranOut(d *draft, f *timeline.Failure, call string) {
	d.Summary += fmt.Sprintf(" In the end %s failed with %s.", call, trace.ErrnoName(f.Errno))
	d.cite(f)
	d.add(p.did(f.Act, "got %s from %s", trace.ErrnoName(f.Errno), call))
	switch {
	case p.victim != nil && p.victim.Thread == f.Thread && p.victim.Call == f.Call:
		d.Summary += " " + p.died()
		p.blame(d, direct)
	case p.victim != nil:
		p.blame(d, possible)
	case p.failed():
		d.claim = possible
	}
}
