package diagnose

// Every destructor that has run leaves damage. Every address that the victim refers to has a route, from the
// very operand that faulted down to a mention in a function that it had called. Where such an address lies in
// a damaged range, the route and the harm make one of the ties below, and the most convincing tie names the culprit.

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ortrace/ortrace/tracer/analysis/timeline"
	"github.com/ortrace/ortrace/tracer/trace"
)

// link ties a crash to the destructor that tore down what the victim was using.
type link struct {
	damage
	// used is the address that the victim used, if that is known, and frame the index of the frame that did.
	used  uint64
	frame int
	// by is the destructor that used the data. It is the victim's running one, which may be nil,
	// unless the harm showed only later.
	by    *timeline.Call
	claim claim
	// reason is what shows the tie.
	reason reason
	// through is the function that did the harm, where the culprit is taken to have called it through a pointer.
	through *trace.Location
}

// reason is what shows that the victim used what a destructor had torn down.
type reason uint8

const (
	noReason reason = iota
	isOperand
	neighbourIsOperand
	isHeld
	neighbourIsHeld
	isInCode
	isInCallee
	inReturnedMapping
	remainsLeadThere
	// The rest are guesses: the culprit was not seen to do the harm.
	noOtherFits
	freedThroughPointer
)

func (l *link) guessed() bool { return l.reason >= noOtherFits }

// tie is a kind of evidence for a link.
type tie struct {
	route trace.Route
	harms []harm
	// direct leaves out a destructor's side effects.
	direct bool
	claim  claim
	reason reason
}

var ended = []harm{destroyed, freed}

// ties are the ways to tie a crash to a destructor, the most convincing first. Any other pair of
// route and harm shows nothing.
var ties = []tie{
	{route: trace.RouteOperand, harms: ended, claim: linked, reason: isOperand},
	{route: trace.RouteOperand, harms: []harm{freedBlock, cleared}, claim: linked, reason: isOperand},
	{route: trace.RouteOperand, harms: []harm{freedNeighbour}, claim: linked, reason: neighbourIsOperand},
	{route: trace.RouteHeld, harms: ended, direct: true, claim: linked, reason: isHeld},
	{route: trace.RouteHeld, harms: []harm{freed, freedBlock}, claim: likely, reason: isHeld},
	{route: trace.RouteOperand, harms: []harm{written}, claim: likely, reason: isOperand},
	{route: trace.RouteHeld, harms: []harm{cleared}, claim: likely, reason: isHeld},
	{route: trace.RouteCode, harms: ended, claim: likely, reason: isInCode},
	{route: trace.RouteHeld, harms: []harm{freedNeighbour}, claim: likely, reason: neighbourIsHeld},
	{route: trace.RouteCallee, harms: ended, direct: true, claim: likely, reason: isInCallee},
	{route: trace.RouteCode, harms: []harm{cleared}, direct: true, claim: likely, reason: isInCode},
}

// crashLink returns the best link for the crash, or nil.
func (p *process) crashLink() *link {
	if p.linked || p.victim == nil {
		return p.link
	}
	p.linked = true
	damages := p.damages()
	p.link = p.bestTie(damages)
	if p.link == nil {
		p.link = cmp.Or(p.freedMapping(damages), p.corruption(), p.dispatched(), p.dangling())
	}
	return p.link
}

// bestTie returns the link with the most convincing tie, or nil. Among equals, a destructor's own work comes before
// its side effects, then one whose object shares its first word with that of the victim's destructor, then the
// frame nearest to the crash, and then the latest destructor.
func (p *process) bestTie(damages []damage) *link {
	uses := slices.DeleteFunc(evidenceOf[*trace.Use](p, p.victim.Thread), func(u *trace.Use) bool {
		return libraryOwns(u.Data.Variable)
	})
	slices.SortStableFunc(uses, func(a, b *trace.Use) int { return cmp.Compare(a.Data.Addr, b.Data.Addr) })
	var best *link
	var bestRank []int
	for _, d := range damages {
		first := sort.Search(len(uses), func(i int) bool { return uses[i].Data.Addr >= d.start })
		for _, u := range uses[first:] {
			if u.Data.Addr-d.start >= d.size {
				break
			}
			i := slices.IndexFunc(ties, func(t tie) bool { return t.fits(d, u) })
			if i < 0 || p.isCoincidence(d, u) {
				continue
			}
			rank := []int{i, last(d.sideEffect), last(!p.sharesBlock(d.culprit)), u.Frame}
			if best == nil || slices.Compare(rank, bestRank) < 0 {
				best = &link{
					damage: d, used: u.Data.Addr, frame: u.Frame,
					by: p.victim.Call, claim: ties[i].claim, reason: ties[i].reason,
				}
				bestRank = rank
			}
		}
	}
	return best
}

func (t tie) fits(d damage, u *trace.Use) bool {
	if t.direct && d.sideEffect {
		return false
	}
	return t.route == u.Route && slices.Contains(t.harms, d.harm)
}

// isCoincidence reports an address that lies in a damaged range for some other reason.
func (p *process) isCoincidence(d damage, u *trace.Use) bool {
	switch d.harm {
	case destroyed:
		return false
	case freedBlock:
		// The block's size is a guess. Neither a variable nor what was allocated next is part of it.
		return u.Data.Variable != nil || d.start < u.Floor
	}
	// That a destructor is handed its own object does not show that it uses a field which another has changed.
	running := p.victim.Call
	return running != nil && u.Route == trace.RouteHeld && u.Data.Addr == running.Object.Addr
}

// sharesBlock reports that a destructor's object pointed to the same block as that of the victim's destructor.
func (p *process) sharesBlock(c *timeline.Call) bool {
	running := p.victim.Call
	return running != nil && running.Held[0] >= firstPage && running.Held[0] == c.Held[0]
}

// subject returns what was torn down: the object that the destructor belongs to, if the data is part of it.
func (l *link) subject() trace.Pointer {
	v, object := l.data.Variable, l.culprit.Object.Variable
	if v != nil && object != nil && placeOf(v) == placeOf(object) {
		return l.culprit.Object
	}
	return l.data
}

// own reports that what was torn down is the culprit's own object.
func (l *link) own() bool { return l.subject() == l.culprit.Object && l.data.Addr != 0 }

// blameLink blames the crash on a fact that rests on a link. The stable name tells its user from others.
func (p *process) blameLink(f fact, l *link, user string) *draft {
	return p.blame(newDraft(f, cmp.Or(stableData(l.subject()), stableCall(l.culprit)), user).cite(l), l.claim)
}
