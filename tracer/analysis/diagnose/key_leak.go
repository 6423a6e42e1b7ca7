package diagnose

import (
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

// piledKeys is the keys of one creating site that were never deleted.
type piledKeys struct {
	keys  []*timeline.Key
	maker spot
	// loads counts the unloaded libraries that left one behind.
	loads int
	// shortage is nil unless the keys ran out.
	shortage *shortage
}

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
		// Where the site is a wrapper, its first callers may be innocent.
		latest := keys[len(keys)-1]
		maker, _ := p.actor(latest.Created)
		f := &piledKeys{keys: keys, maker: maker, loads: len(loads)}
		d := newDraft(f, maker.stable()).cite(keys[0], latest).standsAs(trace.SeverityWarning)
		if exhausted {
			f.shortage = p.ranOut(d, p.FailedKeys)
		} else if len(loads) < leakyLoads {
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

// shortage is a creation that failed because a leak had used everything up.
type shortage struct {
	*timeline.Failure
	// fatal reports that the process crashed right there.
	fatal bool
}

// ranOut cites the last of some failed creations in a draft, and blames that if the process then failed.
func (p *process) ranOut(d *draft, failures []*timeline.Failure) *shortage {
	s := &shortage{Failure: failures[len(failures)-1]}
	d.cite(s.Failure)
	switch {
	case p.victim != nil && p.victim.Thread == s.Thread && p.victim.Call == s.Call:
		s.fatal = true
		p.blame(d, direct)
	case p.victim != nil:
		p.blame(d, possible)
	case p.failed():
		d.claims(possible)
	}
	return s
}
